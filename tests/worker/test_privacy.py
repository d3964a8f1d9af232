"""What is left of a caller's data, and what another can learn of it."""

import os
import stat

import pytest

from certmatch.cli import main
from certmatch_worker.engine import decoding
from certmatch_worker.scheduling.runner import Runner
from certmatch_worker.settings import Settings, owner_of
from certmatch_worker.stores import open_jobs
from tests.helpers import LEFT, executor_for, request_for

PIECE = LEFT.read_bytes()[5000:5064]


def files_with_the_image(folder):
    return [path.name for path in folder.iterdir() if PIECE in path.read_bytes()]


def test_the_store_is_private_in_a_folder_that_is_not(tmp_path):
    tmp_path.chmod(0o755)
    usual = os.umask(0o022)
    try:
        for _ in ("new", "left readable by an earlier release"):
            (jobs := open_jobs(Settings(data_dir=tmp_path))).submit(request_for(), "one")
            files = [*tmp_path.glob("jobs.sqlite3*")]
            assert len(files) == 3 and {stat.S_IMODE(one.stat().st_mode) for one in files} == {0o600}
            for one in files:
                one.chmod(0o644)
    finally:
        os.umask(usual)
    assert jobs.store.usage().unfinished["one"] == 2


@pytest.mark.parametrize("way", ["job", "stored image", "cancel"])
def test_a_deleted_image_leaves_every_file(tmp_path, way):
    jobs = open_jobs(Settings(data_dir=tmp_path))
    if way == "stored image":
        name, remove = jobs.uploads.add("one", LEFT.read_bytes(), (1, 1), 60).id, jobs.store.delete_upload
    else:
        name, remove = (
            jobs.submit(request_for(), "one").job.id,
            jobs.cancel if way == "cancel" else jobs.store.delete,
        )
    assert files_with_the_image(tmp_path)
    remove(name)
    if way == "cancel":
        jobs.store.tidy()  # which the API does every second
    assert not files_with_the_image(tmp_path)


def test_one_keys_images_never_speed_up_anothers_job(engine, tmp_path, monkeypatch):
    jobs, backbone, work = open_jobs(Settings(data_dir=tmp_path)), engine.registry.load("otgm").backbone, []
    runner = Runner(jobs, "keypoints", executor_for(engine, "otgm"))
    for place, name in ((backbone, "encode"), (decoding, "decode_with_mask")):
        real = getattr(place, name)
        monkeypatch.setattr(place, name, lambda *inputs, real=real: work.append(real) or real(*inputs))

    def steps_for(owner):
        work.clear()
        jobs.submit(request_for(samples=0), owner)
        runner.run_until_idle()
        return len(work)

    steps_for("whoever warms the model up")
    first, _, repeated, others = map(steps_for, ["one", "one", "one", "two"])
    assert first == others > repeated == 0


def test_the_data_of_a_key_that_is_gone_is_listed_and_purged(jobs, monkeypatch, capsys):
    old, kept = owner_of(b"old-secret"), owner_of(b"kept-secret")
    for owner in (old, kept):
        jobs.submit(request_for(), owner)
        jobs.uploads.add(owner, LEFT.read_bytes(), (1, 1), 60)
    monkeypatch.setenv("CERTMATCH_API_KEYS", "kept-secret")
    monkeypatch.setenv("CERTMATCH_REDIS_URL", jobs.settings.redis_url or "")
    monkeypatch.setenv("CERTMATCH_DATA_DIR", str(jobs.settings.data_dir))
    assert main(["keys"]) == 0
    listing = capsys.readouterr().out
    assert [line.split()[0] for line in listing.splitlines() if line.endswith("gone")] == [old]
    assert "secret" not in listing
    assert [main(["keys", "--purge", owner]) for owner in (kept, old, old)] == [1, 0, 1]
    assert [*jobs.store.usage().size] == [kept] and jobs.store.ids_of(old) == ([], [])
    assert [*map(len, jobs.store.ids_of(kept))] == [1, 1]

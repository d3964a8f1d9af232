"""Several keys on one service: replacing one, and what each may see in the metrics."""

import json

import pytest
from pydantic import ValidationError

from benchmarks.cluster import Cluster
from certmatch_worker.settings import Settings, owner_of
from certmatch_worker.stores import open_jobs
from tests.helpers import LEFT, PLUG_INS_ONLY, request_for


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    folder, old = tmp_path_factory.mktemp("keys"), owner_of(b"old")
    job_id = open_jobs(Settings(data_dir=folder)).submit(request_for(model="slow", samples=0), old).job.id
    keys = {"api_keys": "new,other", "key_owners": json.dumps({"new": old}), "metrics_key": "scraper"}
    with Cluster(folder, **PLUG_INS_ONLY, **keys) as cluster:

        def call(key, path, method="GET", **more):
            headers = {"Authorization": f"Bearer {key}", "Prefer": "wait=30"}
            return cluster.http.request(method, path, headers=headers, **more)

        assert call("new", f"/v1/jobs/{job_id}").json()["status"] == "succeeded"
        yield call, job_id


@pytest.mark.slow
def test_a_new_key_takes_over_the_old_ones_jobs(keyed):
    call, job_id = keyed
    codes = [call(key, f"/v1/jobs/{job_id}").status_code for key in ("new", "old", "other", "scraper")]
    assert codes == [200, 401, 404, 401]


@pytest.mark.slow
def test_a_keys_metrics_tell_nothing_of_anothers_jobs_or_uploads(keyed):
    call, _ = keyed
    before = {key: call(key, "/metrics").text for key in ("new", "other", "scraper")}
    assert call("new", "/v1/images", "POST", content=LEFT.read_bytes()).is_success
    assert [call(key, "/metrics").text == text for key, text in before.items()] == [False, True, False]
    assert ["certmatch_job_seconds" in text for text in before.values()] == [False, False, True]


@pytest.mark.parametrize(
    "settings",
    [{"key_owners": {"typo": "0" * 64}}, {"key_owners": {"new": "the-old-key"}}, {"metrics_key": "new"}],
)
def test_keys_that_do_not_fit_together_are_refused_unquoted(settings):
    with pytest.raises(ValidationError, match="CERTMATCH_") as refusal:
        Settings(api_keys="new", **settings)
    assert "typo" not in str(refusal.value) and "the-old-key" not in str(refusal.value)

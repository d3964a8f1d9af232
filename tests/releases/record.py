"""Writes down what a release stores, for every later one to open.

Run it with that release installed: python -m tests.releases.record CHECKOUT
"""

import json
import lzma
import os
import sqlite3
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import redis
from PIL import Image

from benchmarks.cluster import COMMAND, EXAMPLE_FILES, Cluster, wait_until
from benchmarks.receiver import SECRET
from certmatch_models.catalogue.checkpoint import FORMAT_VERSION
from tests.helpers import LEFT, POINTS_A, RIGHT, body, encoded, ended, job_when
from tests.releases.recorded import LONG_JOB, RECEIVER

CENTURY = 100 * 365 * 24 * 3600
OUT = Path(__file__).parent / version("certmatch-service")
PLUG_INS = {"slow": "tests.plug_ins:Slow", "raising": "tests.plug_ins:raising"}


def record_checkpoint(code, folder):
    """Trained on 20 crops of the example's left image, and calibrated."""
    document = {"categories": [{"id": 1, "name": "bike"}], "images": [], "annotations": []}
    for number in range(20):
        Image.open(LEFT).point(lambda level, n=number: level + n).save(folder / f"{number}.png")
        document["images"].append({"id": number, "file_name": f"{number}.png"})
        flat = [value for point in POINTS_A[:8] for value in (*point, 2)]
        box = [number % 3 * 5, number % 2 * 15, 350, 225]
        document["annotations"].append({"image_id": number, "category_id": 1, "keypoints": flat, "bbox": box})
    (labels := folder / "keypoints.json").write_text(json.dumps(document))
    (path := OUT / f"checkpoints/own-otgm-{FORMAT_VERSION}.safetensors").parent.mkdir(
        parents=True, exist_ok=True
    )
    settings = [f"--set={one}" for one in ("width=16", "crop_size=168", "smoothing=0.5", "turns=true")]
    environment = os.environ | code | {"CERTMATCH_MODELS": json.dumps({path.stem: str(path)})}
    for command in (
        [
            "train",
            "--data",
            labels,
            "--images",
            "12",
            "--warps",
            "0",
            "--steps",
            "40",
            *settings,
            "--out",
            path,
        ],
        ["calibrate", path, "--data", labels, "--samples", "30", "--pairs", "20", "--dense"],
        ["certify", *EXAMPLE_FILES, "--model", path.stem, "--seed", "7", "--json"],
    ):
        printed = subprocess.run([COMMAND, *command], env=environment, stdout=subprocess.PIPE).stdout
    write("results.json", {path.stem: json.loads(printed)})


def fill_and_kill(cluster):
    """Jobs of each kind, each under its name as its idempotency key. Returns them as the API showed them."""

    def submit(name, request):
        reply = cluster.http.post("/v1/jobs", json=request, headers={"Idempotency-Key": name})
        locations[name] = reply.raise_for_status().headers["Location"]
        return locations[name]

    locations, image = {}, cluster.http.post("/v1/images", content=LEFT.read_bytes()).json()
    large = encoded(Image.open(RIGHT).resize((1850, 1250)), "JPEG", quality=20)  # which gets a preview
    ended(cluster, submit("succeeded", body(metadata={"row": "7"})))
    ended(cluster, submit("transferred", body(image_b=large, points_b=None)))
    ended(cluster, submit("failed", body(model="raising")))
    owed = submit("owes a webhook", body(samples=0, webhook=f"http://{RECEIVER}/hooks"))
    job_when(cluster, owed, lambda job: job["webhook"]["error"])
    job_when(cluster, submit("half done", body(**LONG_JOB)), lambda job: job["progress"]["done"] > 1200)
    for worker in cluster.workers():
        worker.kill()  # its replacement takes seconds to load
    submit("queued", body(samples=50) | {"a": {"image_id": image["id"], "keypoints": POINTS_A}})
    cluster.http.post(submit("canceled", body()) + "/cancel")
    jobs = {name: cluster.http.get(location).json() for name, location in locations.items()}
    for name in cluster.commands.keys() - {"redis"}:
        cluster.kill(name)
    assert (jobs["half done"]["status"], jobs["queued"]["status"]) == ("running", "queued")
    return jobs | {"image": image}


def record_store(code, folder, workers):
    folder.mkdir()
    kept = {"retention_seconds": CENTURY, "image_retention_seconds": CENTURY}
    hooks = {"webhook_urls": f"http://{RECEIVER}/hooks", "webhook_secret": SECRET}
    cluster = Cluster(folder, workers, matchers=json.dumps(PLUG_INS), device="cpu", **kept, **hooks)
    cluster.environment |= code
    with cluster:
        wait_until(lambda: cluster.workers())
        write(f"{'redis' if workers else 'sqlite'}-jobs.json", fill_and_kill(cluster))
        if workers:
            # As commands, which any version of Redis reads; a dump is tied to its own.
            client = redis.Redis.from_url(cluster.redis_url, decode_responses=True, encoding="latin-1")
            commands = [restoring(client, key) for key in sorted(client.keys("certmatch:*"))]
            (OUT / "redis.json.xz").write_bytes(lzma.compress(json.dumps(commands).encode()))
        else:
            sqlite3.connect(folder / "jobs.sqlite3").execute("VACUUM INTO ?", [f"{folder}/copy"])
            (OUT / "jobs.sqlite3.xz").write_bytes(lzma.compress((folder / "copy").read_bytes()))


def restoring(client, key):
    match client.type(key):
        case "string":
            return ["SET", key, client.get(key)]
        case "hash":
            return ["HSET", key, *(part for item in client.hgetall(key).items() for part in item)]
    members = client.zrange(key, 0, -1, withscores=True)
    return ["ZADD", key, *(part for member, score in members for part in (score, member))]


def write(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (OUT / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve()
    code = {"PYTHONPATH": ":".join(str(checkout / one) for one in ("app", "worker", "models", "client", "."))}
    with TemporaryDirectory() as scratch:
        record_checkpoint(code, Path(scratch))
        for workers in (0, 1):
            record_store(code, Path(scratch, str(workers)), workers)

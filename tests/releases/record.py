"""Run a release's wheel, and write down what later releases must keep: python -m tests.releases.record"""

import json
import lzma
import shutil
import sqlite3
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import redis
from PIL import Image

from benchmarks.cluster import EXAMPLE, Cluster, wait_until
from benchmarks.release import RECORDED, Release
from certmatch import Client
from tests.helpers import LEFT, POINTS_A, SOLVERS
from tests.releases.release import RELEASED_PLUG_INS, recorded_requests

CENTURY = 100 * 365 * 24 * 3600


def write_coco(folder):
    """A user's own data set: 20 crops of the example's left image, with eight labelled corners."""
    Image.open(LEFT).save(folder / "photo.png")
    document = {"categories": [{"id": 1, "name": "bike"}], "images": [], "annotations": []}
    for number in range(20):
        document["images"].append({"id": number, "file_name": "photo.png"})
        flat = [value for point in POINTS_A[:8] for value in (*point, 2)]
        box = [number % 3 * 5, number % 2 * 15, 350, 225]
        document["annotations"].append({"image_id": number, "category_id": 1, "keypoints": flat, "bbox": box})
    (folder / "keypoints.json").write_text(json.dumps(document))
    return folder / "keypoints.json"


def record_checkpoints(release, folder):
    data = ["--data", write_coco(folder), "--images", "6", "--warps", "0"]
    recipes = {name: ["--architecture", name, "--steps", "40", "--set", "width=24"] for name in SOLVERS}
    recipes["on-resnet"] = ["--backbone", "resnet18", "--steps", "10", "--set", "width=16"]
    paths = {name: RECORDED / f"checkpoints/{name}.safetensors" for name in recipes}
    for name, recipe in recipes.items():
        subprocess.run([*release.command, "train", *data, *recipe, "--out", paths[name]], check=True)
    search = ["calibrate", paths["on-resnet"], *data[:2], "--samples", "30", "--dense"]
    subprocess.run([*release.command, *search], check=True)
    return paths


def released_service(release, folder, workers=0, **settings):
    folder.mkdir()
    cluster = Cluster(folder, workers, matchers=json.dumps(RELEASED_PLUG_INS), device="cpu", **settings)
    release.take_over(cluster, *(name for name in cluster.commands if name != "redis"))
    return cluster


def results_of(release, folder, checkpoints, requests):
    models = json.dumps(checkpoints, default=str)
    with released_service(release, folder, models=models, threads=1) as cluster:
        ids = {name: submitted(cluster, request) for name, request in requests.items()}
        for job_id in ids.values():
            Client(cluster.url).wait(job_id)
        return {name: cluster.http.get(f"/v1/jobs/{job_id}").json()["result"] for name, job_id in ids.items()}


def submitted(cluster, request, key=None):
    headers = {"Idempotency-Key": key} if key else {}
    reply = cluster.http.post(
        "/v1/jobs", content=request.model_dump_json(exclude_defaults=True), headers=headers
    )
    return reply.raise_for_status().json()["id"]


def fill_and_kill(cluster):
    """A job in each status, under that status as its idempotency key. Returns them as the API showed them."""
    requests, client = recorded_requests(), Client(cluster.url)
    ids = {
        "succeeded": submitted(cluster, requests["default"], "succeeded"),
        "failed": submitted(cluster, requests["default"].model_copy(update={"model": "raising"}), "failed"),
        "running": submitted(cluster, requests["slow plug-in"], "running"),
        "queued": submitted(cluster, requests["no samples"], "queued"),
        "canceled": submitted(cluster, requests["default"], "canceled"),
    }
    client.cancel(ids["canceled"])
    wait_until(lambda: client.get(ids["running"]).status == "running")
    jobs = {status: cluster.http.get(f"/v1/jobs/{job_id}").json() for status, job_id in ids.items()}
    for name in cluster.commands.keys() - {"redis"}:
        cluster.kill(name)
    assert all(job["status"] == status for status, job in jobs.items())
    return jobs


def record_stores(release, folder):
    with released_service(release, folder / "sqlite", retention_seconds=CENTURY) as cluster:
        write("sqlite-jobs.json", fill_and_kill(cluster))
        sqlite3.connect(cluster.folder / "jobs.sqlite3").execute("VACUUM INTO ?", [f"{folder}/copy"])
        (RECORDED / "jobs.sqlite3.xz").write_bytes(lzma.compress((folder / "copy").read_bytes()))
    with released_service(release, folder / "redis", 1, retention_seconds=CENTURY) as cluster:
        write("redis-jobs.json", fill_and_kill(cluster))
        client = redis.Redis.from_url(cluster.redis_url, decode_responses=True)
        # As commands, which any version of Redis reads; a dump is tied to its own.
        commands = [restoring(client, key) for key in sorted(client.keys("certmatch:*"))]
        (RECORDED / "redis.json.xz").write_bytes(lzma.compress(json.dumps(commands).encode()))


def restoring(client, key):
    match client.type(key):
        case "string":
            return ["SET", key, client.get(key)]
        case "hash":
            return ["HSET", key, *(part for item in client.hgetall(key).items() for part in item)]
    members = client.zrange(key, 0, -1, withscores=True)
    return ["ZADD", key, *(part for member, score in members for part in (score, member))]


def record_batch(release, folder):
    shutil.copytree(EXAMPLE, folder)
    (folder / "pairs.csv").write_text("left.jpg,left.json,right.jpg,right.json\n")
    batch = ["batch", folder / "pairs.csv", "--out", folder / "batch.jsonl", "--samples", "50"]
    subprocess.run([*release.command, *batch], check=True)
    shutil.copy(folder / "batch.jsonl", RECORDED)


def write(name, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (RECORDED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        release = Release(folder / "code")
        checkpoints = record_checkpoints(release, folder)
        write("results.json", results_of(release, folder / "results", checkpoints, recorded_requests()))
        record_stores(release, folder)
        record_batch(release, folder / "batch")

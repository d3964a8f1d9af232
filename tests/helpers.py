import io
import json
import os

import pytest
from PIL import Image

from benchmarks.cluster import EXAMPLE, EXAMPLE_FILES, wait_until
from certmatch.keypoints import read_objects
from certmatch.keypoints.choosing import choose
from certmatch.sides import build_request
from certmatch_worker.engine.executor import Engine

TRUTH = json.loads((EXAMPLE / "truth.json").read_text())
POINTS_A, POINTS_B = (json.loads(path.read_text()) for path in EXAMPLE_FILES[1::2])
LEFT, RIGHT = EXAMPLE_FILES[::2]
SOLVERS = ("gmn", "pca-gm", "cie-h", "ngmv2", "common", "asar")
MATCHERS = ("otgm", "otgm-willow", "transport", "rrwm", "ipfp", "sm", *SOLVERS, "patches")
PLUG_INS = {
    "patches": "examples.patch_matcher:PatchMatcher",
    "nearest": "tests.plug_ins:nearest",
    "ByHeight": "tests.plug_ins:ByHeight",
    "slow": "tests.plug_ins:Slow",
    "tallying": "tests.plug_ins:Tallying",
    "fatal": "tests.plug_ins:Fatal",
    "locking": "tests.plug_ins:Locking",
    "leaking": "tests.plug_ins:Leaking",
    "sizeless": "tests.plug_ins:Sizeless",
    "nonsense": "tests.plug_ins:nonsense",
    "fitful": "tests.plug_ins:fitful",
    "exiting": "tests.plug_ins:exiting",
    "raising": "tests.plug_ins:raising",
}
SERVICE_SETTINGS = {"matchers": json.dumps(PLUG_INS), "device": "cpu", "lease_seconds": 4}
# With no backbone to load, a worker starts in a third of the time.
PLUG_INS_ONLY = SERVICE_SETTINGS | {"weights_dir": EXAMPLE, "default_model": "slow"}


def executor_for(engine, *models, **signature):
    """A worker's engine with only these models, and these changes to what they run on."""
    for name in models:
        engine.registry.load(name)
    executor = Engine(engine.registry)
    signatures = {name: executor.signatures()[name] | signature for name in models}
    executor.signatures = lambda: signatures
    return executor


def read_keypoints(content, choice=None):
    return choose(read_objects(content), choice, "keypoints")


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def request_for(image_a=LEFT, points_a=POINTS_A, image_b=RIGHT, points_b=POINTS_B, **options):
    return build_request(image_a, points_a, image_b, points_b, **{"model": "otgm", "seed": 7, **options})


def body(**options):
    return request_for(**options).model_dump(mode="json", exclude_defaults=True)


def in_process(engine, **options):
    """The result as the service would send it."""
    return engine.run(request_for(**options)).model_dump(mode="json")


def result_in(job):
    """As it would be in process, from points that came in no file."""
    assert job["result"]["job_id"] == job["id"]
    return job["result"] | {"job_id": None, "readings": {}}


def without_trust(result):
    """Its matches, counts and radii."""
    of_trust = {
        "matches": {"__all__": {"confidence", "trusted", "distrust"}},
        "certificate": {"reason", "abstention"},
    }
    return result.model_dump(include={"matches", "unmatched", "certificate", "subspaces"}, exclude=of_trust)


def codes(noticed):
    return [one.code for one in noticed.notices]


def partners(result):
    return [match.b for match in result.matches]


def encoded(image: Image.Image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def submit(cluster, **options):
    reply = cluster.http.post("/v1/jobs", json=body(**options))
    assert reply.status_code == 202, reply.text
    return reply.headers["Location"]


def job_when(cluster, location, condition):
    def job():
        reply = cluster.http.get(location)
        return reply.is_success and condition(reply.json()) and reply.json()

    return wait_until(job)


def under_way(cluster, location):
    return job_when(cluster, location, lambda job: job["status"] == "running" and job["progress"]["done"])


def ended(cluster, location):
    return job_when(cluster, location, lambda job: job["finished_at"])

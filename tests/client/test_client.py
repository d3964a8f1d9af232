import pickle
import runpy
import sys

import httpx
import numpy as np
import pytest
from PIL import Image

from benchmarks.cluster import EXAMPLE_FILES, free_port
from certmatch import Client, InputError, ServiceError
from certmatch_models.geometry import warp_points
from certmatch_models.training.datasets.warps import random_homography, warp_image
from tests.helpers import LEFT, POINTS_A, POINTS_B, RIGHT, TRUTH, partners, request_for


@pytest.fixture
def client(embedded):
    with Client(embedded.url) as client:
        yield client


def test_paths_bytes_images_and_arrays_give_one_result(client):
    pixels = np.array(Image.open(LEFT))
    images = (str(LEFT), LEFT.read_bytes(), Image.open(LEFT), pixels, pixels / 255)
    points = (EXAMPLE_FILES[1], EXAMPLE_FILES[1].read_bytes(), POINTS_A, np.array(POINTS_A), tuple(POINTS_A))
    pairs = [(image, side, RIGHT, POINTS_B) for image, side in zip(images, points, strict=True)]
    results = client.certify_many(pairs, samples=50, seed=1, noise={"sigma": 12})
    assert all(result.matches == results[0].matches for result in results)


def test_one_bad_pair_does_not_stop_the_others(client):
    pairs = [(LEFT, [[1, 2], [999, 2]], RIGHT, POINTS_B), EXAMPLE_FILES]
    bad, good = client.certify_many(pairs, samples=20, seed=1)
    assert (type(bad), bad.field, partners(good)) == (InputError, "a.keypoints.1", TRUTH)


def test_a_lost_reply_is_retried_without_a_second_job(client, monkeypatch):
    send, replies = httpx.Client.request, []

    def lossy(self, *args, **options):
        replies.append(send(self, *args, **options))
        if len(replies) == 1:
            raise httpx.ReadError("the reply was lost")
        return replies[-1]

    monkeypatch.setattr(httpx.Client, "request", lossy)
    assert client.submit(*EXAMPLE_FILES, samples=0).id == replies[0].json()["id"]


def test_wait_times_out_and_a_canceled_job_raises(client):
    job = client.submit(*EXAMPLE_FILES, model="slow", samples=10**6)
    with pytest.raises(TimeoutError):
        client.wait(job.id, timeout=0.1)
    client.cancel(job.id)
    with pytest.raises(ServiceError, match="canceled"):
        client.wait(job.id)


def test_an_unreachable_service_is_named():
    with pytest.raises(ServiceError, match="cannot reach"):
        Client(f"http://127.0.0.1:{free_port()}", retry_seconds=0).models()


def test_two_images_alone_are_enough(client):
    found, transferred = client.certify_many([(LEFT, RIGHT), (LEFT, POINTS_A, RIGHT)], samples=0, seed=1)
    assert len(found.trusted_points()[0]) > 200 and len(transferred.transferred) == 10
    with pytest.raises(InputError, match="b.image: missing"):
        client.certify(LEFT, POINTS_A)


def test_the_homography_example_recovers_a_known_one(tmp_path, monkeypatch):
    photo = Image.open(LEFT)
    warp_image(photo, truth := random_homography(photo.size, np.random.default_rng(0))).save(
        tmp_path / "b.png"
    )
    monkeypatch.setattr(sys, "argv", ["homography.py", str(LEFT), str(tmp_path / "b.png")])
    found, points = np.array(runpy.run_path("examples/homography.py")["transform"].matrix), np.array(POINTS_A)
    assert np.abs(warp_points(points, found) - warp_points(points, truth)).max() < 0.3


def test_bad_input_is_an_input_error_that_survives_pickling():
    with pytest.raises(InputError, match="url"):
        Client("http://localhost:80a")
    with pytest.raises(InputError, match="a.labels.0") as refusal:
        request_for(points_a=rb'{"\ud83d": [5, 5], "b": [9, 9]}')
    assert pickle.loads(pickle.dumps(refusal.value)).field == "a.labels.0"

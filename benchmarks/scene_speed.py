"""A whole `scene` job in process, from two JPEG files' bytes to its result, beside OpenCV."""

import io
import threading
from collections.abc import Callable
from functools import partial

import numpy as np
import psutil
from PIL import Image, ImageOps

from benchmarks.data import scene_pairs
from benchmarks.planes import warped_copy
from benchmarks.ratio_test import detect_and_describe, ratio_test
from benchmarks.report import header, median_seconds, row
from certmatch import Local
from certmatch.request import JobRequest
from certmatch.sides import build_request
from certmatch_models.geometry import inside, warp_points
from certmatch_models.training.datasets.detectors import grey_of
from certmatch_models.training.datasets.warps import random_homography, warp_image

SIZE = 800, 600


def beside_opencv(local: Local, tuning: bool) -> None:
    """Of each set, the pairs on which SIFT finds 2,000 points at that size. Figures are medians."""
    header(
        "2,000 SIFT points",
        "pairs",
        "OpenCV, s",
        "samples 0, times",
        "the slowest",
        "1,000 samples, times",
        "the slowest",
    )
    planar, everything = scene_pairs("views", tuning, "planar"), []
    for name, all_images in (
        ("planar", [pair.images() for pair in planar]),
        ("warped copies", [warped_copy(pair)[0] for pair in planar]),
        ("wide baseline", [pair.images() for pair in scene_pairs("views", tuning, "wide_baseline")]),
        ("stereo", [pair.images() for pair in scene_pairs("stereo", tuning)]),
    ):
        times = [one for a, b in all_images if (one := _seconds(local, a.resize(SIZE), b.resize(SIZE)))]
        if times:
            _print_times(name, np.array(times))
        everything += times
    _print_times("all", np.array(everything))
    _with_more_points(local, scene_pairs("stereo", tuning)[0].images()[0])


def _seconds(local: Local, a: Image.Image, b: Image.Image) -> list[float] | None:
    points = [detect_and_describe(grey_of(image), "SIFT", 2000).points for image in (a, b)]
    if min(map(len, points)) < 2000:
        return None
    jobs = [partial(local.run, _request(a, b, points, samples)) for samples in (0, 1000)]
    return median_seconds(partial(_opencv, grey_of(a), grey_of(b)), *jobs, rounds=3)


def _print_times(name: str, times: np.ndarray) -> None:
    plain, certified = (times[:, 1:] / times[:, :1]).T
    row(
        name,
        len(times),
        np.median(times[:, 0]),
        np.median(plain),
        plain.max(),
        np.median(certified),
        certified.max(),
    )


def _with_more_points(local: Local, photo: Image.Image) -> None:
    """Random points, half of them with a partner. Sampling is what 1,000 samples add to the job."""
    rng, a = np.random.default_rng(0), ImageOps.fit(photo, SIZE)
    homography = random_homography(SIZE, rng, 0.2)
    header("points a side", "sampling, s", "times", "the process's peak memory, MB", "result, MB")
    times = []
    for count in (1000, 10_000):
        points = [rng.uniform(0, SIZE, (count, 2)) for _ in "ab"]
        partners = warp_points(points[0][: count // 2], homography) + rng.normal(0, 0.3, (count // 2, 2))
        points[1][: count // 2][inside(partners, SIZE)] = partners[inside(partners, SIZE)]
        jobs = [
            partial(local.run, _request(a, warp_image(a, homography), points, samples))
            for samples in (0, 1000)
        ]
        plain, certified = median_seconds(*jobs, rounds=3)
        times.append(certified - plain)
        size = len(jobs[1]().model_dump_json()) / 2**20
        row(count, times[-1], times[-1] / times[0], _peak_megabytes(jobs[1]), size)


def _opencv(a: np.ndarray, b: np.ndarray) -> None:
    ratio_test(*(detect_and_describe(one, "SIFT", 2000, distinct=False) for one in (a, b)))


def _request(a: Image.Image, b: Image.Image, points: list[np.ndarray], samples: int) -> JobRequest:
    files = io.BytesIO(), io.BytesIO()
    for image, file in zip((a, b), files, strict=True):
        image.save(file, "JPEG", quality=95)
    sides = files[0].getvalue(), points[0], files[1].getvalue(), points[1]
    return build_request(*sides, allow_unmatched=True, samples=samples, seed=0)


def _peak_megabytes(action: Callable[[], object]) -> int:
    thread, peak = threading.Thread(target=action), 0
    thread.start()
    while thread.is_alive():
        peak = max(peak, psutil.Process().memory_info().rss)
        thread.join(0.005)
    return peak // 2**20

"""Warps that bend, and given matches: python -m benchmarks.deformable [part ...]

The sections are compared with elastix too, after `pip install itk-elastix`.
"""

import time
import zlib
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable
from importlib.util import find_spec

import cv2
import numpy as np
from PIL import Image
from scipy.stats import spearmanr

from benchmarks.data import DATA, dataset, scene_pairs
from benchmarks.decoys import decoys
from benchmarks.planes import refitted, warped_copy
from benchmarks.ratio_test import detect_and_describe
from benchmarks.report import header, print_hardware, row
from certmatch import Local
from certmatch.grids import GridMap
from certmatch.result import Transform
from certmatch_models.geometry import warp_points
from certmatch_models.training.datasets.detectors import grey_of
from certmatch_models.training.datasets.scene_pairs import read_scene_pairs
from research.synthetic import bends
from research.synthetic.decoys import KINDS

RIGHT, EACH_KIND = 3, 20  # pixels, and pairs
Flow = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Two grey pictures of one size to the displacement (height, width, 2) from the first to the second."""


def registered(local: Local, a: Image.Image, b: Image.Image, kind: str = "deformable") -> Transform | None:
    return local.certify(a, b, transform=kind, samples=0).transform


def radii_of(transform: Transform, points: np.ndarray) -> np.ndarray:
    assert transform.grid
    return GridMap(transform.grid.spacing, np.array(transform.grid.error_radius)[..., None])(points)[:, 0]


def by_dis(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return search.calc(cv2.equalizeHist(a), cv2.equalizeHist(b), None)  # type: ignore[call-overload]


def by_elastix(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """With its default B-splines: mutual information, four resolutions, and a last spacing of 32 px."""
    import itk

    settings, (fixed, moving) = (
        itk.ParameterObject.New(),
        (itk.image_from_array(one.astype("f4")) for one in (a, b)),
    )
    settings.AddParameterMap(settings.GetDefaultParameterMap("bspline", 4, 32.0))
    found = itk.elastix_registration_method(fixed, moving, parameter_object=settings)[1]
    transformix = itk.TransformixFilter.New(
        moving, transform_parameter_object=found, compute_deformation_field=True
    )
    transformix.Update()
    return itk.array_from_image(transformix.GetOutputDeformationField())


def after(flow: Flow, affine: Transform, a: Image.Image, b: Image.Image, starts: np.ndarray) -> np.ndarray:
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    laid = cv2.warpPerspective(
        grey_of(b), np.array(affine.matrix_opencv), a.size, None, flags, cv2.BORDER_REPLICATE
    )
    return warp_points(starts + bends.at(flow(grey_of(a), laid), starts), np.array(affine.matrix))


def sections(local: Local) -> None:
    """The peers start from our affine map, whose time is not counted to them."""
    peers: dict[str, Flow] = {"DIS flow": by_dis} | ({"elastix": by_elastix} if find_spec("itk") else {})
    found, covered, trusted = defaultdict(list), list[bool](), 0
    for pair in read_scene_pairs(DATA / "pairs_sections" / "pairs.json"):
        (a, b), (starts, ends) = (
            pair.images(),
            np.subtract(pair.landmarks, 0.5),
        )  # these count from the corner

        def score(name: str, landed: np.ndarray, since: float) -> np.ndarray:
            errors = np.linalg.norm(landed - ends, axis=1)  # noqa: B023
            found[name].append((100 * np.median(errors) / np.hypot(*b.size), time.perf_counter() - since))  # noqa: B023
            return errors

        since, affine = time.perf_counter(), registered(local, a, b, "affine")
        assert affine
        score("our affine map", affine.apply(starts), since)
        for name, flow in peers.items():
            since = time.perf_counter()
            score(name, after(flow, affine, a, b, starts), since)
        since, ours = time.perf_counter(), registered(local, a, b)
        assert ours
        covered.extend(score("deformable", ours.apply(starts), since) < radii_of(ours, starts))
        trusted += ours.trusted
        since, transferred = time.perf_counter(), local.certify(a, starts, b).transferred
        score("transferred points", np.array([one.point_b for one in transferred]), since)
    header("sections", "median, % of the diagonal", "mean", "seconds")
    for name, outcomes in found.items():
        errors, seconds = np.transpose(outcomes)
        row(name, f"{np.median(errors):.3f}", f"{errors.mean():.3f}", np.median(seconds))
    print(f"\nWithin their radius: {100 * np.mean(covered):.1f} % of landmarks. Trusted warps: {trusted}.")


def synthetic(local: Local) -> None:
    """Of photos that no fit has seen. The errors are medians of the pairs' medians."""
    paths = sorted({one.path for one in dataset("animals").instances("test")})
    names = "deformable, px", "homography", "inside the radius, %", "rank correlation", "trusted", "and right"
    header("generated", "fitted", *names, "damage with a radius over 3 px, %")
    for kind, make in bends.KINDS.items():
        rng, pairs, points, lost = np.random.default_rng(zlib.crc32(f"scored {kind}".encode())), [], [], []
        for path in rng.choice(np.array(paths), EACH_KIND):
            views = make(Image.open(path).convert("RGB"), rng)
            ours, flat = (registered(local, *views.images, one) for one in ("deformable", "homography"))
            if ours and flat:
                truth = views.truth(starts := rng.uniform(0, views.images[0].size, (2000, 2)))
                errors = [np.linalg.norm(one.apply(starts) - truth, axis=1) for one in (ours, flat)]
                known, radii = np.isfinite(errors[0]), radii_of(ours, starts)
                rank = spearmanr(errors[0][known], radii[known])[0] if np.ptp(radii[known]) else 0
                pairs.append([*np.nanmedian(errors, axis=1), rank, ours.trusted])
                points += [*(errors[0] < radii)[known]]
                lost.extend(radii[np.isnan(bends.at(views.bend, starts)[:, 0])] > RIGHT)
        error, plane, rank, trusted = np.transpose(pairs)
        medians = (
            f"{np.median(error):.3f}",
            f"{np.median(plane):.3f}",
            f"{100 * np.mean(points):.1f}",
            np.median(rank),
        )
        counts = (
            int(trusted.sum()),
            int(trusted @ (error <= RIGHT)),
            f"{100 * np.mean(lost):.0f}" if lost else "",
        )
        row(kind, f"{len(pairs)} of {EACH_KIND}", *medians, *counts)


def flat(local: Local) -> None:
    header("real and flat", "fitted", "deformable, px", "homography", "trusted", "and within 5 px")
    for name, pairs in (
        ("planar", scene_pairs("views", False, "planar")),
        ("multimodal", scene_pairs("multimodal", False)[::2]),
    ):
        outcomes = []
        for pair in (one for one in pairs if one.homography is not None):
            (starts, ends), both = (
                pair.landmarks,
                [registered(local, *pair.images(), one) for one in ("deformable", "homography")],
            )
            if both[0] and both[1]:
                errors = [np.median(np.linalg.norm(one.apply(starts) - ends, axis=1)) for one in both if one]
                outcomes.append([*errors, both[0].trusted])
        ours, plane, trusted = np.transpose(outcomes)
        row(
            name, len(ours), np.median(ours), np.median(plane), int(trusted.sum()), int(trusted @ (ours <= 5))
        )


def misleading(local: Local) -> None:
    """Two decoys of every kind."""
    made = [(kind, one) for kind, variants in KINDS.items() for one in decoys(kind, variants[0], 2, False)]
    trusted, wrong = 0, list[str]()
    for kind, decoy in made:
        if (found := registered(local, *decoy.images)) and found.trusted:
            starts = np.random.default_rng(0).uniform(0, decoy.images[0].size, (1000, 2))
            errors = (
                np.linalg.norm(found.apply(starts) - decoy.seen_truth(starts), axis=1)
                if decoy.homography is not None
                else [np.inf]
            )
            trusted, wrong = trusted + 1, wrong + [kind] * (not np.nanmedian(errors) <= RIGHT)
    header("decoys", "trusted", "of those, wrong", "which")
    row(len(made), trusted, len(wrong), "; ".join(wrong))


def matches(local: Local) -> None:
    """SIFT's mutual nearest neighbours with no ratio test, on the planar pairs."""
    header(
        "given matches",
        "given",
        "right, %",
        "of those trusted, %",
        "precision, %",
        "shuffled: trusted",
        "transforms",
    )
    for name, judged in ("warped copies", warped_copy), ("planar, refitted", refitted):
        outcomes, by_chance = [], []
        for pair in scene_pairs("views", False, "planar"):
            (a, b), on_b = judged(pair)
            ours, theirs = (detect_and_describe(grey_of(one), "SIFT", 2000, distinct=False) for one in (a, b))
            mutual = cv2.BFMatcher(crossCheck=True).match(ours.descriptors, theirs.descriptors)
            pairs, inputs = (
                np.array([(one.queryIdx, one.trainIdx) for one in mutual]),
                (a, ours.points, b, theirs.points),
            )
            errors = np.linalg.norm(on_b(ours.points[pairs[:, 0]]) - theirs.points[pairs[:, 1]], axis=1)
            trusted = np.array([one.trusted for one in local.certify(*inputs, matches=pairs).matches])
            outcomes.append(np.array([errors < RIGHT, trusted])[:, np.isfinite(errors)])
            pairs[:, 1] = np.random.default_rng(0).permutation(pairs[:, 1])
            shuffled = local.certify(*inputs, matches=pairs, transform="homography")
            by_chance.append(
                [len(shuffled.trusted_points()[0]), bool(shuffled.transform and shuffled.transform.trusted)]
            )
        right, trusted = np.hstack(outcomes)
        shares = (f"{100 * one.mean():.1f}" for one in (right, trusted[right], right[trusted]))
        row(name, len(right), *shares, *np.sum(by_chance, axis=0))


PARTS = {one.__name__: one for one in (sections, synthetic, flat, misleading, matches)}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {', '.join(PARTS)}")
    print_hardware()
    for part in parser.parse_args().parts or PARTS:
        PARTS[part](Local())


if __name__ == "__main__":
    main()

"""Landmarks from 1, 5 and 20 templates, beside the mean shape and DIS flow: python -m benchmarks.landmarks"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from math import dist
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from benchmarks.bench import repainted
from benchmarks.data import dataset, write_subset
from benchmarks.matchers import registry
from benchmarks.report import header, median_seconds, print_hardware, row
from certmatch import Local, Result
from certmatch.cli import main as command
from certmatch.sides import RequestBuilder
from certmatch_models.features.view import View
from certmatch_models.training.datasets.instances import Instance
from certmatch_models.training.datasets.protocols import by_kind
from certmatch_models.training.datasets.warps import rotated_view
from certmatch_worker.engine.run_job import run_job

COUNTS, TARGETS, SNAILS_FOR_SETTINGS = (1, 5, 20), 30, 30  # the targets are of each kind
FLOW_SIDE, ROUNDS = 336, 9
SIDES = {"left": "right", "right": "left"}
PIXELS_PER_MM, XRAY_TOLERANCE, THE_XRAY = 4, 2, 40  # the second in mm; the place of image 126, after 1 to 40
CLAIMS = "inside `error_radius`, %", "trusted, %", "right among trusted, %"

Split = tuple[list[Instance], list[Instance]]  # twenty templates, and the objects to label
view_of = cache(Instance.view)


def splits() -> dict[str, list[Split]]:
    """The snails' templates are among those that chose the settings, and their targets are all the others."""
    rng, snails = (
        np.random.default_rng(0),
        sorted(dataset("snails").instances("test"), key=lambda one: one.path),
    )

    def of(objects: list[Instance]) -> list[Split]:
        shuffled = ([kind[i] for i in rng.permutation(len(kind))] for kind in by_kind(objects).values())
        return [(one[: COUNTS[-1]], one[COUNTS[-1] :][:TARGETS]) for one in shuffled]

    pets = [one for one in dataset("animals").instances("test") if one.category in ("cat", "dog")]
    return {
        "snails": [(snails[: COUNTS[-1]], snails[SNAILS_FOR_SETTINGS:])],
        "mice": of(dataset("mice").instances("test")),
        "cats and dogs": of([one for one in pets if one.labelled.sum() >= 6]),
        "bees": of(dataset("bees").instances("test")),
    }


def trials(split: Split, count: int) -> Iterator[tuple[list[Instance], list[Instance]]]:
    """Smaller sets of templates take turns, so that no lucky one decides."""
    (templates, targets), sets = split, len(split[0]) // count
    for turn in range(sets):
        yield templates[turn * count :][:count], targets[turn::sets]


def arguments(templates: list[Instance]) -> dict[str, Any]:
    """As `certmatch transfer` sends them."""
    first, *others = (
        {"image": one.path, "keypoints": _on_image(one), "box": view_of(one).box} for one in templates
    )
    own = {"image_a": first["image"], "keypoints_a": first["keypoints"], "a": {"box": first["box"]}}
    return own | {"templates": others, "model": "otgm"}


def _on_image(one: Instance) -> list[list[float] | None]:
    points = one.keypoints.clip(0, view_of(one).image.size)
    return [
        point.tolist() if is_there else None for point, is_there in zip(points, one.labelled, strict=True)
    ]


def transferred(builder: RequestBuilder, shared: dict[str, Any], view: View) -> Result:
    return run_job(builder.build(**shared, image_b=view.image, b={"box": view.box}), "otgm", registry())


def in_box(points: np.ndarray, view: View) -> np.ndarray:
    return np.asarray((points - view.box[:2]) / view.extent)


@cache
def by_flow(template: Instance, target: Instance) -> np.ndarray:
    """In the target's unit box."""
    a, b = (np.asarray(view_of(one).resized(FLOW_SIDE).convert("L")) for one in (template, target))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(a, b, None)  # type: ignore[call-overload]
    starts = in_box(template.keypoints, view_of(template))
    at = (np.nan_to_num(starts) * FLOW_SIDE - 0.5).astype(np.float32)[None]
    return np.asarray(
        starts + cv2.remap(flow, at, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)[0] / FLOW_SIDE
    )


def mirror_partners(one: Instance) -> np.ndarray:
    """(k, 2): the same part on the other side, by its name. NaN where there is none."""
    places = dict(zip(one.point_names, one.keypoints, strict=False))
    names = (re.sub("|".join(SIDES), lambda side: SIDES[side[0]], name) for name in one.point_names)
    return np.array([places.get(name, [np.nan] * 2) for name in names])


def outcomes(templates: list[Instance], targets: list[Instance]) -> Iterator[list[float]]:
    """For each point that a target and a template share: our error, the baselines', and our claims."""
    builder, shared = RequestBuilder(), arguments(templates)
    shapes = np.ma.masked_invalid([in_box(one.keypoints, view_of(one)) for one in templates])
    for target in targets:
        result, partners = transferred(builder, shared, view := view_of(target)), mirror_partners(target)
        flows = np.ma.masked_invalid([by_flow(one, target) for one in templates])
        baselines = [
            one * view.extent + view.box[:2] for one in (shapes.mean(axis=0), np.ma.median(flows, axis=0))
        ]
        for point in (one for one in result.transferred if target.labelled[one.a]):
            answers = np.array([point.point_b, *(one[point.a] for one in baselines)])
            errors = np.linalg.norm(answers - target.keypoints[point.a], axis=1)
            claims = (
                errors[0] <= (point.error_radius or 0),
                point.trusted,
                errors[0] <= (result.tolerance or 0),
                dist(point.point_b, partners[point.a]) <= (result.tolerance or 0) < errors[0] / 2,
            )
            yield [*(100 * errors / max(view.extent)), *claims]


def accuracy() -> None:
    """Errors are in % of the longer side of the box. Right is within the default tolerance of 3 %."""
    errors = "median error", "the mean shape's", "DIS flow's", "within 10, %", "the better baseline's, %"
    header("", "templates", *errors, *CLAIMS, "trusted on the mirror partner")
    for name, kinds in splits().items():
        for count in COUNTS:
            rows = np.array(
                [one for split in kinds for trial in trials(split, count) for one in outcomes(*trial)]
            )
            near, (*claims, swapped) = 100 * (rows[:, :3] < 10).mean(axis=0), rows[:, 3:].T.astype(bool)
            shares = (f"{one:.1f}" for one in (near[0], near[1:].max()))
            wrong = int((swapped & claims[1]).sum())
            row(name, count, *np.median(rows[:, :3], axis=0), *shares, *of_the_claims(*claims), wrong)


def of_the_claims(inside: np.ndarray, trusted: np.ndarray, right: np.ndarray) -> list[str]:
    precision = f"{100 * right[trusted].mean():.1f} of {trusted.sum()}" if trusted.any() else "-"
    return [f"{100 * inside.mean():.1f}", f"{100 * trusted.mean():.1f}", precision]


def by_pairs(
    templates: list[Instance], targets: list[Instance], seed: int | None = None, **options: Any
) -> np.ndarray:
    """Each point's error and radius in pixels, whether it is trusted, and its box's longer side. With a seed,
    each target is rotated by a random angle."""
    builder, shared, rng, rows = (
        RequestBuilder(),
        arguments(templates) | options,
        np.random.default_rng(seed),
        [],
    )
    for target in targets:
        view, truth = view_of(target), target.keypoints
        side = max(view.extent)
        if seed is not None:
            view, truth = rotated_view(view, truth, rng.uniform(0, 2 * np.pi))
        for one in transferred(builder, shared, view).transferred:
            rows.append([dist(one.point_b, truth[one.a]), one.error_radius or 0, one.trusted, side])
    return np.array([one for one in rows if np.isfinite(one[0])])


def by_the_command(name: str, templates: list[Instance], targets: list[Instance], *flags: str) -> np.ndarray:
    """As `by_pairs`, on a folder of whole images."""
    with TemporaryDirectory() as temporary:
        (images := Path(temporary) / "images").mkdir()
        truths = {one.path.name: one for one in targets}
        for file_name, one in truths.items():
            (images / file_name).write_bytes(one.path.read_bytes())
        labels, out = (
            write_subset(name, templates, images.with_name("few.json")),
            images.with_name("out.json"),
        )
        command(["transfer", "--templates", str(labels), str(images), "--out", str(out), *flags])
        document = json.loads(out.read_bytes())
    objects, rows = {one["id"]: truths.get(Path(one["file_name"]).name) for one in document["images"]}, []
    for note in document["annotations"]:
        if target := objects[note["image_id"]]:
            errors = np.linalg.norm(np.reshape(note["keypoints"], (-1, 3))[:, :2] - target.keypoints, axis=1)
            trusted = ~np.isin(target.point_names, note["needs_review"])
            rows.append(
                np.c_[errors, note["error_radius"], trusted, 0 * errors + max(view_of(target).extent)]
            )
    return np.concatenate(rows)


def xrays() -> None:
    """ISBI 2015's first test set."""
    every = sorted(dataset("xrays").instances("test"), key=lambda one: one.path)
    one, ten, targets = [every[THE_XRAY]], every[:10], every[THE_XRAY + 1 :]
    tolerance = XRAY_TOLERANCE * PIXELS_PER_MM
    runs = {
        "126, the command on the folder": lambda: by_the_command(
            "xrays", one, targets, f"--tolerance={tolerance}"
        ),
        "126, a pair at a time": lambda: by_pairs(one, targets, tolerance=tolerance),
        "1 to 10": lambda: by_pairs(ten, targets, tolerance=tolerance),
    }
    header("X-rays: the templates", "mean error, mm", "within 2 mm, %", *CLAIMS)
    for name, run in runs.items():
        errors, radii, trusted, _ = run().T
        claims = of_the_claims(errors <= radii, trusted > 0, errors <= tolerance)
        row(name, errors.mean() / PIXELS_PER_MM, f"{100 * (errors <= tolerance).mean():.1f}", *claims)


def folder() -> None:
    (templates, targets), *_ = splits()["snails"]
    header("snails, one template", "median error, %", "inside `error_radius`, %")
    for name, run in (
        ("a pair at a time", by_pairs),
        ("the command on the folder", partial(by_the_command, "snails")),
    ):
        errors, radii, _, sides = np.concatenate([run([one], targets) for one in templates[:3]]).T
        row(name, np.median(100 * errors / sides), f"{100 * (errors <= radii).mean():.1f}")


def at_any_angle() -> None:
    """The same targets, as they are and rotated. The descriptors were trained on the salmon."""
    xrays, salmon = (
        sorted(dataset(one).instances("test"), key=lambda one: one.path) for one in ("xrays", "salmon20")
    )
    sets = splits() | {
        "X-rays": [(xrays[: COUNTS[-1]], xrays[-TARGETS:])],
        "salmon": [(salmon[: COUNTS[-1]], salmon[-TARGETS:])],
    }
    header(
        "within 5 % of the box, %", "templates", "as they are", "rotated", "inside `error_radius`, rotated"
    )
    for (name, kinds), count in product(sets.items(), COUNTS[:2]):
        every = [trial for split in kinds for trial in trials(split, count)]
        plain, rotated = (
            np.concatenate(
                [by_pairs(*trial, seed if is_rotated else None) for seed, trial in enumerate(every)]
            ).T
            for is_rotated in (False, True)
        )
        shares = plain[0] < 0.05 * plain[3], rotated[0] < 0.05 * rotated[3], rotated[0] <= rotated[1]
        row(name, count, *(f"{100 * one.mean():.1f}" for one in shares))


def onto_itself() -> None:
    header("a template onto itself", "mean error, px", "greatest, px")
    for name, kinds in splits().items():
        errors = []
        for one in kinds[0][1][:5]:
            for point in transferred(RequestBuilder(), arguments([one]), view_of(one)).transferred:
                errors.append(np.linalg.norm(np.subtract(point.point_b, point.point_a or 0)))
        row(name, float(np.mean(errors)), float(np.max(errors)))


def speed() -> None:
    """With a new image each time, once the templates are fitted."""
    templates, targets = splits()["snails"][0]

    def next_image(count: int, angle: float) -> Callable[[], object]:
        local, builder, shared = Local(), RequestBuilder(), arguments(templates[:count])
        images = (rotated_view(view_of(one), one.keypoints, angle)[0].image for one in targets[: ROUNDS + 1])
        requests = [builder.build(**shared, image_b=repainted(one)) for one in images]
        return lambda: local.run(requests.pop())

    header("a new image", "with one template, s", "with 5, times", "with 20, times")
    for name, angle in (("upright", 0), ("rotated", 2)):
        one, *more = median_seconds(*(next_image(count, angle) for count in COUNTS), rounds=ROUNDS)
        row(name, one, *(other / one for other in more))


PARTS = {
    "accuracy": accuracy,
    "xrays": xrays,
    "folder": folder,
    "angles": at_any_angle,
    "itself": onto_itself,
    "speed": speed,
}

if __name__ == "__main__":
    print_hardware()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()

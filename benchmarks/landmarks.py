"""Landmarks from 1, 5 and 20 templates, beside the mean shape and DIS flow: python -m benchmarks.landmarks"""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import cv2
import numpy as np

from benchmarks.bench import repainted
from benchmarks.data import dataset
from benchmarks.matchers import registry
from benchmarks.report import header, median_seconds, print_hardware, row
from certmatch import Local, Result
from certmatch.sides import RequestBuilder
from certmatch_models.features.view import View
from certmatch_models.training.datasets.instances import Instance
from certmatch_models.training.datasets.protocols import by_kind
from certmatch_worker.engine.run_job import run_job

COUNTS, TARGETS, SNAILS_FOR_SETTINGS = (1, 5, 20), 30, 30  # the targets are of each kind
FLOW_SIDE, ROUNDS = 336, 9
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


def transferred(builder: RequestBuilder, shared: dict[str, Any], target: Instance) -> Result:
    request = builder.build(**shared, image_b=target.path, b={"box": view_of(target).box})
    return run_job(request, "otgm", registry())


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


def outcomes(templates: list[Instance], targets: list[Instance]) -> Iterator[list[float]]:
    """For each point that a target and a template share: our error, the baselines', and our claims."""
    builder, shared = RequestBuilder(), arguments(templates)
    shapes = np.ma.masked_invalid([in_box(one.keypoints, view_of(one)) for one in templates])
    for target in targets:
        result, view = transferred(builder, shared, target), view_of(target)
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
            )
            yield [*(100 * errors / max(view.extent)), *claims]


def accuracy() -> None:
    """Errors are in % of the longer side of the box. Right is within the default tolerance of 3 %."""
    errors = "median error", "the mean shape's", "DIS flow's", "within 10, %", "the better baseline's, %"
    header("", "templates", *errors, "inside `error_radius`, %", "trusted, %", "right among trusted, %")
    for name, kinds in splits().items():
        for count in COUNTS:
            rows = np.array(
                [one for split in kinds for trial in trials(split, count) for one in outcomes(*trial)]
            )
            near, (inside, trusted, right) = 100 * (rows[:, :3] < 10).mean(axis=0), rows[:, 3:].T.astype(bool)
            shares = near[0], near[1:].max(), 100 * inside.mean(), 100 * trusted.mean()
            precision = f"{100 * right[trusted].mean():.1f} of {trusted.sum()}" if trusted.any() else "-"
            row(name, count, *np.median(rows[:, :3], axis=0), *(f"{one:.1f}" for one in shares), precision)


def onto_itself() -> None:
    header("a template onto itself", "mean error, px", "greatest, px")
    for name, kinds in splits().items():
        errors = []
        for one in kinds[0][1][:5]:
            for point in transferred(RequestBuilder(), arguments([one]), one).transferred:
                errors.append(np.linalg.norm(np.subtract(point.point_b, point.point_a or 0)))
        row(name, float(np.mean(errors)), float(np.max(errors)))


def speed() -> None:
    """With a new image each time, once the templates are fitted."""
    templates, targets = splits()["snails"][0]

    def next_image(count: int) -> Callable[[], object]:
        local, builder, shared = Local(), RequestBuilder(), arguments(templates[:count])
        requests = [builder.build(**shared, image_b=repainted(one.photo())) for one in targets[: ROUNDS + 1]]
        return lambda: local.run(requests.pop())

    one, *more = median_seconds(*map(next_image, COUNTS), rounds=ROUNDS)
    header("a new image with one template, s", "with 5, times", "with 20, times")
    row(one, *(other / one for other in more))


PARTS = {"accuracy": accuracy, "itself": onto_itself, "speed": speed}

if __name__ == "__main__":
    print_hardware()
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()

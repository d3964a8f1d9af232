"""A deformable warp over all of a, and how far it can be relied on."""

from dataclasses import dataclass, fields
from functools import cache, cached_property

import cv2
import numpy as np
from scipy.special import logit

from certmatch_models.calibration.errors import ErrorModel, Errors
from certmatch_models.calibration.scorer import Scorer, Signals
from certmatch_models.catalogue.checkpoint import read_weights
from certmatch_models.catalogue.entries import DEFORMABLE_WEIGHTS
from certmatch_models.pair.canvas import zoom_at
from certmatch_models.pair.competition import Candidate
from certmatch_models.pair.deformable.bending import Bending, stages_from
from certmatch_models.pair.deformable.lattice import unfolded
from certmatch_models.pair.fit import Fit
from certmatch_models.pair.scorers import shipped_scorers
from certmatch_models.pair.warp import Warp

FIT_IS_RIGHT = 3  # pixels of b's canvas
LEAST_LENGTH = 0.1  # pixels, which is added to any whose logarithm is taken
OF_THE_HYPOTHESIS = (
    "rival_1",
    "rival_2",
    "peak_2",
    "moves",
    "sift",
    "sift_tiles",
    "overlap",
    "margin_2",
    "deficit_1",
)


@dataclass(frozen=True)
class DeformableScorers:
    """From `research.fit_deformable`. Errors are in pixels of the finest level, and suppose one scene."""

    point: ErrorModel
    transform: ErrorModel  # of the median over the overlap
    scene: Scorer  # that the images show one scene, which this warp follows


@cache
def deformable_scorers() -> DeformableScorers:
    weights = read_weights(DEFORMABLE_WEIGHTS)
    return DeformableScorers(*(one.type.from_weights(weights, one.name) for one in fields(DeformableScorers)))  # type: ignore[union-attr]


@dataclass(frozen=True)
class Deformation:
    warp: Warp  # its first node is a's corner
    maps: dict[str, np.ndarray]  # each (rows, columns) at its nodes
    overall: dict[str, float]
    pixel: np.ndarray  # (rows, columns): one of the finest level, in b's
    is_shown: np.ndarray  # (rows, columns): by both images

    @classmethod
    def of(cls, candidate: Candidate, fit: Fit) -> "Deformation":
        a, b = fit.canvases
        plane = b.matrix @ candidate.hypothesis.plane @ np.linalg.inv(a.matrix)
        flat = Bending.around(a.to_image(candidate.overlap), plane, fit.canvases)
        nodes, shape = flat.lattice.nodes.reshape(-1, 2), flat.lattice.shape
        sureness = shipped_scorers().point(fit.signals(nodes)).within(FIT_IS_RIGHT)
        sureness = (sureness * a.shows(nodes) * b.shows(fit.warp(nodes))).reshape(shape)
        firm, slack, last = stages_from(flat.following(fit, sureness))
        others = {"fit": fit.warp(flat.lattice.nodes), "firm": firm.landed, "slack": slack.landed}
        maps, whole = _maps(last, slack, others) | {"sureness": sureness}, last.whole
        (x, y), (rows, columns) = last.lattice.first, np.subtract(whole.shape, shape)

        def extended(values: np.ndarray) -> np.ndarray:
            return np.pad(values, [(y, rows - y), (x, columns - x), (0, 0)][: values.ndim], "edge")

        bend, cell = unfolded(extended(last.bend)), last.finest_cell
        maps = {name: extended(one) for name, one in maps.items()}
        maps["unfolded"] = _log_length((bend - extended(last.bend)) * cell)
        nodes, landed = whole.nodes.reshape(-1, 2), whole.landed(bend, last.plane)
        is_shown = (a.shows(nodes) & b.shows(landed.reshape(-1, 2))).reshape(whole.shape)
        weights = is_shown * maps["contrast"] + 1e-9
        averaged = "colours_1.5", "edges_1.5", "coarse_1.5", "bend", "off_fit", "off_firm"
        overall = {f"mean_{name}": float(np.average(maps[name], weights=weights)) for name in averaged}
        overall |= {
            "stiffness": np.log(min(last.stiffness, 1e5)),
            "slack": np.log(last.slack),
            "cell": np.log(cell),
        }
        pixel = zoom_at(last.plane, nodes).reshape(whole.shape) * whole.spacing / cell
        return cls(
            Warp(np.zeros(2), np.full(2, whole.spacing, float), landed), maps, overall, pixel, is_shown
        )

    @cached_property
    def nodes(self) -> np.ndarray:
        """(rows, columns, 2) on a."""
        return np.indices(self.is_shown.shape)[::-1].transpose(1, 2, 0) * self.warp.step

    def signals(self, points: np.ndarray) -> Signals:
        """At points (..., 2) of a."""
        values = self.warp.look_up(np.dstack([*self.maps.values()]), points)
        found = dict(zip(self.maps, np.moveaxis(values, -1, 0), strict=True))
        for name in ("colours_1.5", "coarse_1.5"):
            # Where the images agree well elsewhere, a place where they do not is hidden or wrong.
            usual = max(np.quantile(self.maps[name][self.is_shown].tolist() or 0, 0.8), 0)
            found[f"{name}_shortfall"] = usual * (usual - found[name]).clip(min=0) * found["contrast"]
            found[f"{name}_misfit"] = np.log(1.002 - found[name].clip(max=1))
        return {**found, **self.overall}

    def pixel_at(self, points: np.ndarray) -> np.ndarray:
        return self.warp.look_up(self.pixel[..., None], points)[..., 0]

    def errors_at(self, points: np.ndarray) -> Errors:
        """In b's pixels, if the images show one scene."""
        return deformable_scorers().point(self.signals(points)).times(self.pixel_at(points))

    @property
    def errors(self) -> Errors:
        """Likewise, of its median error over the overlap."""
        signals = self.signals_of_the_whole(deformable_scorers().point)
        return deformable_scorers().transform(signals).times(self.usual_pixel)

    @property
    def overlap(self) -> np.ndarray:
        """The nodes (k, 2) that both images show, or all if there are none."""
        return self.nodes[self.is_shown if self.is_shown.any() else ~self.is_shown]

    @property
    def usual_bend(self) -> float:
        """In pixels of the finest level."""
        return max(float(np.exp(self.overall["mean_bend"])) - LEAST_LENGTH, 0)

    @property
    def usual_pixel(self) -> float:
        return float(np.median(self.pixel_at(self.overlap)))

    def signals_of_the_whole(self, point: ErrorModel) -> Signals:
        errors = point(self.signals(self.overlap))
        quantiles = {f"error_{one}": np.percentile(errors.log_median, one) for one in (20, 50, 80)}
        return {**quantiles, "mass": float(np.mean(errors.mass)), **self.overall}

    def signals_of_the_scene(self, probability: float, signals: dict[str, float]) -> Signals:
        """From the verdict on the plane, and that hypothesis's signals. No plane fits a bent scene well."""
        fine = np.maximum(self.maps["colours_1.5"], self.maps["edges_1.5"]).ravel()
        weights = (self.is_shown * self.maps["contrast"] + 1e-9).ravel()
        return {
            "as_a_plane": logit(np.clip(probability, 0.05, 0.99)),
            **{
                f"agreement_{q}": np.percentile(fine, q, weights=weights, method="inverted_cdf")
                for q in (10, 40, 80)
            },
            **{name: signals[name] for name in OF_THE_HYPOTHESIS},
            **self.overall,
        }


def _maps(last: Bending, coarse: Bending, others: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Lengths are in pixels of the finest level. `others` are earlier places of the nodes on b."""
    assert last.measurement and coarse.measurement
    fine, cell, lattice = last.measurement, last.finest_cell, last.lattice
    known = np.linalg.eigvalsh(fine.evidence.precision)[..., 0] / cell**2
    contrast = [np.sqrt(_blurred(fine.moments[0, ..., side], 1)) for side in (0, 1)]
    maps = {
        "contrast": np.maximum(*contrast),
        "contrast_change": np.abs(contrast[0] - contrast[1]),
        "bend": _log_length(last.bend * cell),
        "pull": _log_length(fine.evidence.moves * cell),
    }
    for name, landed in others.items():
        maps[f"off_{name}"] = _log_length((lattice.bend_to(landed, last.plane) - last.bend) * cell)
    for nodes in (0.6, 1.5, 5):
        colours, _, edges, amounts = fine.correlations(nodes)
        maps |= {
            f"colours_{nodes}": colours,
            f"edges_{nodes}": edges,
            f"amounts_{nodes}": amounts,
            f"coarse_{nodes}": coarse.measurement.agreement(nodes),
            f"known_{nodes}": np.log(_blurred(known, nodes) + 1e-3),
            f"shown_{nodes}": _blurred(fine.shown, nodes),
            f"energy_{nodes}": np.log(_blurred(lattice.energy(last.bend), nodes) * cell**2 + 1e-3),
        }
    return maps


def _blurred(values: np.ndarray, nodes: float) -> np.ndarray:
    return cv2.GaussianBlur(np.ascontiguousarray(values), (0, 0), nodes)


def _log_length(vectors: np.ndarray) -> np.ndarray:
    return np.log(_blurred(np.linalg.norm(vectors, axis=2).clip(max=50), 0.7) + LEAST_LENGTH)

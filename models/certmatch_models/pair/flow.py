"""Refining a warp by optical flow, and how alike the images look along it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from certmatch_models.pair.mesh import Mesh
from certmatch_models.yielding import yield_point


@dataclass(frozen=True)
class Aligned:
    """b laid over a along a warp. Both are (height, width) on a's canvas, at an even local contrast."""

    mesh: Mesh
    a: np.ndarray
    b: np.ndarray

    @cached_property
    def moments(self) -> np.ndarray:
        """At the nodes (rows, columns, 3): the means of a a, b b and a b."""
        return np.dstack([self.mesh.at_nodes(one) for one in (self.a**2, self.b**2, self.a * self.b)])

    def correlation(self, nodes: float) -> np.ndarray:
        """The correlation (rows, columns) under a Gaussian of so many nodes. Blank regions have none."""
        aa, bb, ab = cv2.split(cv2.GaussianBlur(self.moments, (0, 0), nodes))
        return ab / np.sqrt((aa + 0.02) * (bb + 0.02))

    def edge_signals(self) -> dict[str, np.ndarray]:
        """Each (rows, columns): how well the edges' directions agree, whichever side is the darker; and how
        much of a's detail runs in its weaker direction, since a straight edge can slide along itself."""
        (energy, *a), (other, *b) = (self._structure(one) for one in (self.a, self.b))
        agreement = (a[0] * b[0] + a[1] * b[1]) / np.sqrt((energy**2 + 1) * (other**2 + 1))
        total, across, along = (cv2.GaussianBlur(one, (0, 0), 1) for one in (energy, *a))
        return {
            "edges": cv2.GaussianBlur(agreement, (0, 0), 1.5),
            "wide_edges": cv2.GaussianBlur(agreement, (0, 0), 6),
            "texture": np.log1p(total),
            "texture_change": np.abs(np.log1p(total) - np.log1p(cv2.GaussianBlur(other, (0, 0), 1))),
            "corner": np.log1p((total - np.hypot(across, along)).clip(min=0)),
        }

    def _structure(self, picture: np.ndarray) -> list[np.ndarray]:
        x, y = cv2.Sobel(picture, -1, 1, 0), cv2.Sobel(picture, -1, 0, 1)
        xx, yy, xy = (self.mesh.at_nodes(one) for one in (x * x, y * y, x * y))
        return [xx + yy, xx - yy, 2 * xy]

    def flow(self) -> np.ndarray:
        """(rows, columns, 2) in a's pixels: from each node to where the other picture shows the same."""
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        search.setFinestScale(0)
        search.setPatchStride(3)
        search.setVariationalRefinementIterations(0)
        search.setGradientDescentIterations(8)
        a, b = (cv2.addWeighted(one, 40, one, 0, 128, dtype=cv2.CV_8U) for one in (self.a, self.b))
        return self.mesh.at_nodes(search.calc(a, b, None))  # type: ignore[call-overload]


class Aligner:
    """Brings the sharper of two grey canvases down to the other's detail. b is `zoom` times as large."""

    def __init__(self, mesh: Mesh, grey_a: np.ndarray, grey_b: np.ndarray, zoom: float) -> None:
        self.mesh, self.window = mesh, round(8 * max(1, 1 / zoom)) * 2 + 1
        self.a = self._evened(_softened(grey_a, 1 / zoom))
        self.grey_b = _softened(grey_b, zoom)

    def along(self, targets: np.ndarray) -> Aligned:
        yield_point()
        source = self.mesh.at_pixels(targets)
        laid = cv2.remap(self.grey_b, source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return Aligned(self.mesh, self.a, self._evened(laid))

    def _evened(self, grey: np.ndarray) -> np.ndarray:
        detail = grey - cv2.blur(grey, (self.window, self.window))
        return detail / cv2.sqrt(cv2.blur(detail * detail, (self.window, self.window)) + 9)


def _softened(grey: np.ndarray, excess: float) -> np.ndarray:
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.5 * max(excess, 1))

"""Refining a warp by optical flow, and how alike the images look along it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from torch import Tensor

from certmatch_models.pair.canvas import Canvas, on_device
from certmatch_models.pair.filters import blurred, box_mean, sampled, slopes
from certmatch_models.pair.mesh import Mesh
from certmatch_models.yielding import yield_point


@dataclass(frozen=True)
class Aligned:
    """b laid over a along a warp. Both are (1, height, width) on a's canvas, at an even local contrast."""

    mesh: Mesh
    a: Tensor
    b: Tensor

    @cached_property
    def moments(self) -> np.ndarray:
        """At the nodes (rows, columns, 3): the means of a a, b b and a b."""
        return self.mesh.at_nodes(torch.cat([self.a * self.a, self.b * self.b, self.a * self.b]))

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

    def _structure(self, picture: Tensor) -> list[np.ndarray]:
        x, y = slopes(picture, 0)
        xx, yy, xy = cv2.split(self.mesh.at_nodes(torch.cat([x * x, y * y, x * y])))
        return [xx + yy, xx - yy, 2 * xy]

    def flow(self) -> np.ndarray:
        """(rows, columns, 2) in a's pixels: from each node to where the other picture shows the same."""
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        search.setFinestScale(0)
        search.setPatchStride(3)
        search.setVariationalRefinementIterations(0)
        search.setGradientDescentIterations(8)
        a, b = ((40 * one[0] + 128.5).clamp_(0, 255).byte().cpu().numpy() for one in (self.a, self.b))
        flow = search.calc(a, b, None)  # type: ignore[call-overload]
        return self.mesh.at_nodes(on_device(flow, self.a.device).permute(2, 0, 1))


class Aligner:
    """Brings the sharper of two canvases down to the other's detail. b is `zoom` times as large."""

    def __init__(self, mesh: Mesh, a: Canvas, b: Canvas, zoom: float) -> None:
        self.mesh, self.window = mesh, round(8 * max(1, 1 / zoom)) * 2 + 1
        self.a, self.grey_b = self._evened(_softened(a, 1 / zoom)), _softened(b, zoom).contiguous()

    def along(self, targets: np.ndarray) -> Aligned:
        yield_point()
        grid = self.a.new_tensor((targets + 0.5) * (2 / np.array(self.grey_b.shape[:0:-1])) - 1)
        return Aligned(self.mesh, self.a, self._evened(sampled(self.grey_b, self.mesh.at_pixels(grid))))

    def _evened(self, grey: Tensor) -> Tensor:
        detail = grey - box_mean(grey, self.window)
        return detail * (box_mean(detail * detail, self.window) + 9).rsqrt_()


def _softened(canvas: Canvas, excess: float) -> Tensor:
    return blurred(on_device(canvas.grey, canvas.device)[None], 0.5 * max(excess, 1))

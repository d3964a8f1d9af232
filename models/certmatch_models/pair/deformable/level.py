"""Two canvases at one resolution, and what they say of where each node of a lattice belongs.

They are compared by the two mixtures of colours that correlate best, which survive another stain; by the
directions of their edges, which survive another sensor; and by how much detail there is, which tells tissue
from a hollow even in another slice. Each counts by how well it agrees nearby.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.pair.canvas import Canvas, Canvases, on_device
from certmatch_models.pair.deformable.lattice import Evidence, Lattice
from certmatch_models.pair.edges import edge_directions
from certmatch_models.pair.filters import blurred, box_mean, sampled, slopes
from certmatch_models.yielding import yield_point

WINDOW, WIDE, MIXTURES = 15, 21, 2  # pixels, over which contrast is evened; and of the colours
WEIGHTS = np.array([1, 1, 1.5, 0.7])  # of each mixture, the edges, and the amount of detail
A_PIXEL = 0.1  # of an independent measurement
BY_CHANCE, UNEXPLAINED = 0.1, 0.15  # a correlation that counts for nothing; and variance that always remains
LONGEST_MOVE = 5  # pixels, beyond which a slope says nothing
RADIUS = 8  # pixels, within which every shift is tried


@dataclass(frozen=True)
class Measurement:
    evidence: Evidence
    moments: np.ndarray  # (4, rows, columns, 3): for each feature, the means of aa, bb and ab
    shown: np.ndarray  # (rows, columns): the share around each node that both images show

    def correlations(self, nodes: float) -> np.ndarray:
        """(4, rows, columns), under a Gaussian of so many nodes."""
        return _correlations(self.moments, nodes)[0]

    def agreement(self, nodes: float) -> np.ndarray:
        """(rows, columns): likewise, of all the features together."""
        return np.asarray(_correlations(self.moments.sum(axis=0, keepdims=True), nodes)[0][0])


class Level:
    def __init__(
        self, lattice: Lattice, canvases: Canvases, cell: int, zoom: float, landed: np.ndarray
    ) -> None:
        """A cell is so many pixels wide, and b is `zoom` times as large as a. The colours are mixed to suit
        the nodes' present places on b."""
        (a, self._b), self.cell = canvases, cell
        self._down, self._across = (_tents(count, cell, a.device) for count in lattice.shape)
        self._pixel_of_b = zoom * lattice.spacing / cell
        rgb, self._seen = self._picture(a, lattice.nodes, lattice.spacing / cell)
        other, seen = self._picture(self._b, landed, self._pixel_of_b)
        ours, self._mixing = _canonical(_detail(rgb), _detail(other), self._seen & seen)
        self._features, self._grey = _features(rgb, self._seen, ours), torch.tensordot(ours[0], rgb, 1)

    def measured(self, landed: np.ndarray) -> Measurement:
        """A step of Gauss and Newton at each node, with the mean of both images' slopes."""
        (a, b, shown), sums = self._compared(landed), []
        for ours, theirs in zip(a, b, strict=True):
            (y, x), gap = torch.gradient(ours + theirs, spacing=2, dim=(1, 2)), ours - theirs
            factors = (
                (ours, ours),
                (theirs, theirs),
                (ours, theirs),
                (gap, x),
                (gap, y),
                (x, x),
                (x, y),
                (y, y),
            )
            sums.append(self._at_nodes(torch.stack([_dot(*both) for both in factors]).mul_(shown)))
        means = np.array(sums)
        correlation, contrast = _correlations(means[..., :3], 1.5)
        weights = (
            (correlation - BY_CHANCE).clip(min=0) / (1 - correlation**2 + UNEXPLAINED) / (contrast + 0.2)
        )
        total = np.einsum("f,frc,frck->rck", WEIGHTS * A_PIXEL * self.cell**2, weights, means[..., 3:])
        precision = total[..., [[2, 3], [3, 4]]] + 0.03 * (total[..., 2] + total[..., 4])[
            ..., None, None
        ] * np.eye(2)
        evidence = Evidence(precision * self.cell**2, total[..., :2] * self.cell)
        excess = np.linalg.norm(evidence.moves, axis=2, keepdims=True) * self.cell / LONGEST_MOVE
        evidence = Evidence(evidence.precision, evidence.pull / excess.clip(min=1))
        return Measurement(evidence, means[..., :3], self._at_nodes(shown[None])[..., 0])

    def cost_volume(self, landed: np.ndarray, nodes: float) -> Tensor:
        """(rows, columns, shifts): the correlation under a Gaussian of so many nodes, at each shift of b of
        up to RADIUS, row by row."""
        *features, shown = self._compared(landed)
        a, b = (
            torch.cat([w**0.5 * x for w, x in zip(WEIGHTS, one, strict=True)]) * shown for one in features
        )
        (height, width), b = shown.shape, functional.pad(b, (RADIUS,) * 4)
        down, across = (_widened(one, nodes) for one in (self._down, self._across))
        energy, rows = _dot(b, b), []
        for top in range(2 * RADIUS + 1):
            shifted, own = (one[..., top : top + height, :].unfold(-1, width, 1) for one in (b, energy))
            shared, own = (
                down.T @ one.transpose(0, 1) @ across for one in (_dot(shifted, a[:, :, None]), own)
            )
            rows.append(shared / (own + 0.1).sqrt())
        return (torch.cat(rows) / (down.T @ _dot(a, a) @ across + 0.1).sqrt()).permute(1, 2, 0)

    def flow(self, landed: np.ndarray) -> np.ndarray:
        """A second opinion (rows, columns, 2), in cells: by optical flow, which follows outlines freely."""
        rgb, seen = self._picture(self._b, landed, self._pixel_of_b)
        a, b = (
            _equalised(one, seen & self._seen)
            for one in (self._grey, torch.tensordot(self._mixing[0], rgb, 1))
        )
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        search.setFinestScale(0)
        flow = search.calc(a, np.where((seen & self._seen).cpu().numpy(), b, a), None)  # type: ignore[call-overload]
        sums = self._at_nodes(functional.pad(on_device(flow, rgb.device), (0, 1), value=1).permute(2, 0, 1))
        return sums[..., :2] / sums[..., 2:] / self.cell

    def _compared(self, landed: np.ndarray) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """The features of a and of b, and where both are known (height, width)."""
        yield_point()
        rgb, seen = self._picture(self._b, landed, self._pixel_of_b)
        shown = box_mean((seen & self._seen)[None].float(), 5)[0] > 0.99
        return self._features, _features(rgb, seen, self._mixing), shown.float()

    def _picture(self, canvas: Canvas, places: np.ndarray, pixel: float) -> tuple[Tensor, Tensor]:
        """RGB (3, height, width) between those places of the nodes, and where it shows the scene."""
        layers = canvas.layers(pixel / canvas.pixel.max())[0]
        corners = layers.new_tensor((places - canvas.view.box[:2]) / canvas.view.extent * 2 - 1)
        grid = self._down @ corners.permute(2, 0, 1) @ self._across.T
        picture = sampled(layers, torch.stack([*grid], dim=2))
        return picture[:3], (grid.abs().amax(dim=0) < 1) & (picture[3] < 0.25)

    def _at_nodes(self, maps: Tensor) -> np.ndarray:
        """(channels, height, width) to their means around the nodes (rows, columns, channels)."""
        return (self._down.T @ maps @ self._across).permute(1, 2, 0).cpu().numpy().astype(
            float
        ) / self.cell**2


def _detail(maps: Tensor) -> Tensor:
    return blurred(maps, 0.8) - box_mean(maps, WINDOW)


def _features(rgb: Tensor, seen: Tensor, mixing: Tensor) -> list[Tensor]:
    x, y = slopes(rgb, 0)
    energy = blurred((_dot(x, x) + _dot(y, y))[None], 1.5)
    amount = (energy + 0.05 * energy.mean() + 1).log_()
    mixed = _evened(_detail(torch.tensordot(mixing, rgb, 1)), WINDOW)
    return [*mixed.split(1), 2 * edge_directions(rgb, seen), _evened(amount - box_mean(amount, WIDE), WIDE)]


def _evened(detail: Tensor, window: int) -> Tensor:
    return detail * (box_mean(detail * detail, window) + 0.09).rsqrt_()


def _equalised(grey: Tensor, shown: Tensor) -> np.ndarray:
    """(height, width) of uint8, with an even histogram where it is shown."""
    values = grey.cpu().numpy()
    levels = np.quantile(values[shown.cpu().numpy()][::7].tolist() or [0], np.linspace(0, 1, 33))
    return np.interp(values, levels, np.linspace(0, 255, 33)).astype(np.uint8)


def _canonical(a: Tensor, b: Tensor, shown: Tensor) -> tuple[Tensor, Tensor]:
    """For each image (MIXTURES, 3), by canonical correlation. Strong edges count little more than others."""
    both = (torch.cat([a, b]) * shown)[:, ::2, ::2].flatten(1)
    energy = both.square().mean(dim=0)
    both = both * (energy.mean() / (energy + energy.mean() / 2 + 1e-6)).sqrt()
    moments = (both @ both.T).cpu().numpy().astype(float) / both.shape[1]
    first, second = (
        np.linalg.inv(np.linalg.cholesky(own + np.eye(3) * (0.01 * own.trace() + 0.05)))
        for own in (moments[:3, :3], moments[3:, 3:])
    )
    left, _, right = np.linalg.svd(first @ moments[:3, 3:] @ second.T)
    return a.new_tensor((left.T @ first)[:MIXTURES]), a.new_tensor((right @ second)[:MIXTURES])


def _correlations(moments: np.ndarray, nodes: float) -> tuple[np.ndarray, np.ndarray]:
    """Also the contrast. Blank regions have neither."""
    around = np.array([cv2.GaussianBlur(np.ascontiguousarray(one), (0, 0), nodes) for one in moments])
    aa, bb, ab = np.moveaxis(around, 3, 0)
    return ab / np.sqrt((aa + 0.02) * (bb + 0.02)), np.sqrt(aa * bb)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Over the first axis, without a tensor of all the products."""
    total = a[0] * b[0]
    for ours, theirs in zip(a[1:], b[1:], strict=True):
        total.addcmul_(ours, theirs)
    return total


@lru_cache(16)
def _tents(nodes: int, cell: int, device: torch.device) -> Tensor:
    """(pixels, nodes): the weights of linear interpolation."""
    places = (torch.arange((nodes - 1) * cell, device=device) + 0.5) / cell
    return (1 - (places[:, None] - torch.arange(nodes, device=device)).abs()).clamp(min=0)


def _widened(tents: Tensor, nodes: float) -> Tensor:
    steps = torch.arange(tents.shape[1], device=tents.device) / nodes
    wide = tents @ (steps[:, None] - steps).square().clamp(max=40).mul(-0.5).exp()  # denormal floats are slow
    return wide / wide.sum(dim=0)

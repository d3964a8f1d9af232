"""How well two images agree under a homography, at several scales. Every hypothesis is measured alike.

All maps lie in one frame: a's canvas, shrunk to `SIDE`. Each scale has half the resolution of the one before.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from certmatch_models.pair.canvas import Canvas, grown, on_device, shrunk, stretched, warped, within_frame
from certmatch_models.pair.edges import correlations
from certmatch_models.pair.filters import BINOMIAL, filtered
from certmatch_models.pair.peaks import peaks, two_greatest

SIDE, SCALES, TILES = 352, 4, 6
NOISE_FLOOR = 12  # times the energy that a quarter of the pixels stay under
WIDE = tuple(np.convolve(BINOMIAL, BINOMIAL))
NEAR = 4  # pixels of a scale, within which a peak is the hypothesis's own


@dataclass(frozen=True)
class Edges:
    """Of one image at one scale. Each map is (channels, height, width), and 0 where nothing is shown."""

    directions: Tensor  # 2 channels: twice the edge's angle, so that dark on light equals light on dark
    gradient: Tensor  # 2 channels, in grey levels
    shown: Tensor  # 1 channel, of 0 and 1

    @cached_property
    def spectra(self) -> Tensor:
        """Of the directions, with room for any shift of up to half their size."""
        return torch.fft.rfft2(self.directions, [32 * (3 * side // 64 + 1) for side in self.shown.shape[1:]])

    @classmethod
    def at_each_scale(cls, rgb: np.ndarray, shown: np.ndarray, device: torch.device) -> list["Edges"]:
        """Pixels (height, width, 3), and which of them (height, width) show the picture."""
        layers = on_device(np.stack([*cv2.split(rgb), shown]), device)
        found = []
        for _ in range(SCALES):
            smooth = filtered(layers, BINOMIAL)
            found.append(cls._of(smooth))
            layers = functional.avg_pool2d(smooth, 2, ceil_mode=True)
        return found

    @classmethod
    def _of(cls, layers: Tensor) -> "Edges":
        padded = functional.pad(layers, (1, 1, 1, 1), "replicate")
        x, y = padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2], padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]
        shown = (layers[3:] - x[3:].abs() - y[3:].abs() > 0.9).float()
        x, y = x[:3], y[:3]
        xx, yy, xy = (x * x).mean(dim=0), (y * y).mean(dim=0), (x * y).mean(dim=0)
        energy = xx + yy
        usual = energy.where((shown[0] > 0) & (energy > 1e-4), torch.nan)[::3, ::3].nanquantile(0.25)
        directions = torch.stack([xx - yy, 2 * xy]) * (
            shown / (energy + NOISE_FLOOR * usual.nan_to_num() + 0.1)
        )
        # Without its local mean, a street of upright edges does not match every other.
        mean = _resized(filtered(functional.avg_pool2d(directions, 4, ceil_mode=True), BINOMIAL), energy)
        return cls((directions - mean) * shown, torch.stack([x.mean(dim=0), y.mean(dim=0)]) * shown, shown)


@dataclass(frozen=True, eq=False)
class Agreement:
    """Of a with the warped b, at one scale. Maps are (height, width)."""

    a: Edges
    b: Edges

    @cached_property
    def shown(self) -> Tensor:
        return (self.a.shown * self.b.shown)[0]

    @cached_property
    def moments(self) -> Tensor:
        """(3, height, width): the local means of a a, b b and a b."""
        return filtered(_products(self.a.directions, self.b.directions) * self.shown, WIDE)

    @cached_property
    def detail(self) -> Tensor:
        """In either image, since what only one of them shows is unexplained too."""
        return (self.moments[0] + self.moments[1]) / 2

    @cached_property
    def local(self) -> Tensor:
        """The correlation around each pixel."""
        return self.moments[2] / (self.detail + 0.003)

    @cached_property
    def surface(self) -> Tensor:
        """The correlation at each further shift of b, with none in the middle."""
        scores = torch.fft.fftshift(correlations(self.b.spectra, self.a.spectra.conj_physical()))
        return scores / (self.moments[:2].sum(dim=(1, 2)).prod().sqrt() + 1e-3)

    @cached_property
    def rival(self) -> tuple[float, np.ndarray]:
        """The highest peak but the hypothesis's own, and its shift (2,) in this scale's pixels."""
        surface, middle = self.surface, np.array(self.surface.shape[::-1]) // 2
        around = reduce(torch.maximum, (surface.roll(way, axis) for way in (-1, 1) for axis in (0, 1)))
        heights = surface.where(surface >= around, -1)
        _around_middle(heights, NEAR // 2).fill_(-1)
        place, height, _ = two_greatest(heights.view(1, -1))
        return float(height), divmod(int(place), surface.shape[1])[::-1] - middle

    @cached_property
    def signals(self) -> dict[str, float]:
        explained, unexplained = (
            (self.local - 0.3).mul(2.5).clamp(0, 1),
            (0.4 - self.local).mul(2.5).clamp(0, 1),
        )
        gradients = _products(self.a.gradient, self.b.gradient) * self.shown
        aa, bb, ab = gradients.sum(dim=(1, 2))
        own, other, shared = self.moments.sum(dim=(1, 2))
        tiles = _tiles(torch.stack([self.detail, self.moments[2]]))
        by_tile, weight = tiles[1] / (tiles[0] + 1e-4), tiles[0].sqrt() / (tiles[0].sqrt().sum() + 1e-6)
        middle = weight[1:-1, 1:-1]
        energy, both = filtered(gradients, WIDE).split(2)
        # What no change of contrast explains. Noise fades from scale to scale, and a second layer stays.
        residual = (energy.sum(dim=0) - (energy[0] - energy[1]).hypot(2 * both[0])).sum().clamp(min=0)
        strong = (energy / (5 * energy.sum(dim=(1, 2), keepdim=True) / (self.shown.sum() + 1) + 0.1)).amax(
            dim=0
        )
        strong = strong.clamp(max=1) ** 3
        found = {
            "agreement": shared / ((own * other).sqrt() + 1e-3),
            "signed": ab / ((aa * bb).sqrt() + 1e-3),
            "residual": (residual / (self.shown.sum() + 1) + 0.02).log(),
            "residual_share": (residual / (aa + bb + 1) + 3e-4).log(),
            "explained": _share(explained, self.detail),
            "exact": _share((self.local - 0.75).mul(8).clamp(0, 1), self.detail),
            "unexplained": _share(unexplained, self.detail),
            "unexplained_spread": _spread(unexplained, self.detail),
            "strong_unexplained": (_share(unexplained, strong) + 0.01).log(),
            "strong_unexplained_spread": _spread(unexplained, strong),
            "tiles_agreeing": ((by_tile * 5).clamp(0, 1) * weight).sum(),
            "tiles_scatter": ((by_tile - (by_tile * weight).sum()).square() * weight).sum().sqrt(),
            "middle": (by_tile[1:-1, 1:-1] * middle).sum() / (middle.sum() + 1e-3),
            "detail": (self.detail.sum() / (self.shown.sum() + 1) + 1e-3).log(),
            "blur": ((aa + 1) / (bb + 1)).log(),
        }
        near, scatter = _around_middle(self.surface, 2), 4 * (self.surface.std() + 1e-6)
        top, ring = near[1:-1, 1:-1].amax(), torch.maximum(near[::4].amax(), near[:, ::4].amax())
        offset = peaks(_around_middle(self.surface, NEAR)[None])[0] - NEAR
        found |= {
            "peak": (top / scatter).asinh(),
            "rival": (self.rival[0] / top.clamp(min=1e-3)).clamp(0, 1.5),
            "rival_peak": (self.rival[0] / scatter).asinh(),
            "ridge": (ring / top.clamp(min=1e-3)).clamp(0, 1.2),
            "offset": (offset.norm() + 0.05).log(),
        }
        return dict(zip(found, torch.stack([*found.values()]).tolist(), strict=True))

    def lead_over(self, other: "Agreement") -> tuple[float, float]:
        """What this explains and the other does not, where both show b: its share and its spread."""
        if other not in self._leads:
            lead, detail = (self.local - other._to_beat).mul_(4).clamp_(0, 1), self.detail * other.shown
            self._leads[other] = float(_share(lead, detail)), float(_spread(lead, detail))
        return self._leads[other]

    @cached_property
    def _to_beat(self) -> Tensor:
        return self.local.clamp(min=0) + 0.4

    @cached_property
    def _leads(self) -> WeakKeyDictionary["Agreement", tuple[float, float]]:
        return WeakKeyDictionary()


@dataclass(frozen=True)
class Evidence:
    plane: np.ndarray  # (3, 3) from a's canvas to b's
    scales: list[Agreement]
    to_frame: np.ndarray  # (3, 3) from a's canvas

    @cached_property
    def signals(self) -> dict[str, float]:
        """By name and scale, from 0 for the finest."""
        found = {
            f"{name}_{i}": value for i, one in enumerate(self.scales) for name, value in one.signals.items()
        }
        coarsest = found[f"blur_{SCALES - 1}"]  # which is a difference of contrast alone
        found |= {f"blur_{i}": min(abs(found[f"blur_{i}"] - coarsest), 4) for i in range(SCALES - 1)}
        overlap = float(self.scales[0].shown.mean())
        return found | {f"blur_{SCALES - 1}": min(abs(coarsest), 4), "overlap": np.log(overlap + 0.01)}

    def shifted(self, shift: np.ndarray, scale: int) -> np.ndarray:
        """The plane (3, 3), moved by (2,) of that scale's pixels."""
        move = np.eye(3)
        move[:2, 2] = shift * 2**scale / self.to_frame.diagonal()[:2]
        return np.asarray(self.plane @ move)


class Frame:
    """Measures any number of planes between two canvases."""

    def __init__(self, a: Canvas, b: Canvas) -> None:
        self.b = b
        rgb, self.to_frame = shrunk(a.rgb, SIDE)
        self.size = rgb.shape[1], rgb.shape[0]
        blank_a, self.blank_b = (_blank(one) for one in (a, b))
        self.edges = Edges.at_each_scale(rgb, shrunk(blank_a, SIDE)[0] < 64, a.device)

    def evidence(self, plane: np.ndarray) -> Evidence:
        source = plane @ np.linalg.inv(self.to_frame)
        rgb, shown = warped(self.b.rgb, source, self.size)
        if self.blank_b.any():
            shown &= warped(self.blank_b, source, self.size)[0] < 64
        scales = map(Agreement, self.edges, Edges.at_each_scale(rgb, shown, self.b.device))
        return Evidence(plane, [*scales], self.to_frame)


def _blank(canvas: Canvas) -> np.ndarray:
    """(height, width): 255 where it shows nothing, and 0 elsewhere."""
    around = grown(~within_frame(shrunk(canvas.rgb, SIDE)[0]), 2)
    return (canvas.hidden | stretched(around, canvas.size)) * np.uint8(255)


def _share(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-3)


def _spread(values: Tensor, weights: Tensor) -> Tensor:
    """As their share, but a tile counts whole once a quarter of it has them: a compact part counts less."""
    weight, total = _tiles(weights), _tiles(values * weights)
    return _share((4 * total / (weight + 1e-4)).clamp(max=1), weight.sqrt())


def _products(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([(a * a).sum(dim=0), (b * b).sum(dim=0), (a * b).sum(dim=0)])


def _resized(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps[None], like.shape[-2:], mode="bilinear")[0]


def _tiles(maps: Tensor) -> Tensor:
    """(..., TILES, TILES): as `adaptive_avg_pool2d`, which is slow on a CPU."""
    return _tile_means(maps.shape[-2], maps.device).T @ maps @ _tile_means(maps.shape[-1], maps.device)


@lru_cache(64)
def _tile_means(side: int, device: torch.device) -> Tensor:
    return functional.adaptive_avg_pool1d(torch.eye(side, device=device), TILES)


def _around_middle(surface: Tensor, radius: int) -> Tensor:
    y, x = np.array(surface.shape) // 2
    return surface[y - radius : y + radius + 1, x - radius : x + radius + 1]

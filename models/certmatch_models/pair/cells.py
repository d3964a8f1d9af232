"""The two boxes as the backbone sees them: a grid of cells, each with a unit feature vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor
from torch.nn import functional

from certmatch_models.features.backbone import Backbone
from certmatch_models.features.smoothing import smoothed
from certmatch_models.features.view import View
from certmatch_models.pair.canvas import Canvas
from certmatch_models.pair.matches import Matches


@dataclass(frozen=True)
class Cells:
    views: tuple[View, View]
    backbone: Backbone
    crop_size: int  # that of the model, whose features are then at hand

    def layers_of(self, view: View) -> Tensor:
        """(1, side, side, channels)."""
        for index, own in enumerate(self.views):
            if own is view:
                return self._layers[index]
        return self.backbone.cached(view.crop(self.crop_size)[None])

    @cached_property
    def _layers(self) -> list[Tensor]:
        return self.backbone.each_cached([view.crop(self.crop_size)[None] for view in self.views])

    def map_of(self, view: View) -> Tensor:
        """The deepest of those layers."""
        return self.backbone.deepest(self.layers_of(view))

    @cached_property
    def features(self) -> list[Tensor]:
        """Of a and of b, each (cells, width), row by row."""
        maps = (smoothed(self.map_of(view), 0.5) for view in self.views)
        return [functional.normalize(one.flatten(0, 2), dim=1) for one in maps]

    @cached_property
    def cosines(self) -> np.ndarray:
        """(cells of a, cells of b)."""
        return (self.features[0] @ self.features[1].T).cpu().numpy()

    @cached_property
    def best_cosine(self) -> float:
        """That a fifth of a's cells reach with one of b's."""
        return float(np.quantile(self.cosines.max(axis=1), 0.8))

    @property
    def reflected_share(self) -> float:
        """Among the small squares of a's cells whose most similar cells form a parallelogram on b."""
        landed = (self.centres @ [1, 1j])[self.cosines.argmax(axis=1)].reshape(self.side, -1) * self.side
        corner, opposite = landed[:-2, :-2], landed[2:, 2:]
        across, down = landed[:-2, 2:] - corner, landed[2:, :-2] - corner
        is_whole = (abs(corner + across + down - opposite) < 1.5) & (np.maximum(abs(across), abs(down)) < 5)
        areas = (across.conj() * down).imag[is_whole]
        return float((areas < -1.5).sum() + 0.1) / ((abs(areas) > 1.5).sum() + 0.1)

    @property
    def side(self) -> int:
        return round(len(self.features[0]) ** 0.5)

    @property
    def centres(self) -> np.ndarray:
        """(cells, 2) in the unit box."""
        return (np.mgrid[: self.side, : self.side].reshape(2, -1).T[:, ::-1] + 0.5) / self.side

    def alignment(self, a: Canvas, b: Canvas) -> np.ndarray | None:
        """(3, 3) between the canvases, from the cells that are each other's most similar."""
        best = self.cosines.argmax(axis=1)
        rows = np.flatnonzero(self.cosines.argmax(axis=0)[best] == np.arange(len(best)))
        matches = Matches(self.centres[rows] * a.size - 0.5, self.centres[best[rows]] * b.size - 0.5)
        return matches.affinity(max(b.size) / self.side)

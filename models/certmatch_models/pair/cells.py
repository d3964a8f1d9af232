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

    def map_of(self, view: View) -> Tensor:
        """The deepest layer (1, side, side, width)."""
        return self.backbone.deepest(self.backbone.cached(view.crop(self.crop_size)[None]))

    @cached_property
    def features(self) -> list[Tensor]:
        """Of a and of b, each (cells, width), row by row."""
        maps = (smoothed(self.map_of(view), 0.5) for view in self.views)
        return [functional.normalize(one.flatten(0, 2), dim=1) for one in maps]

    @cached_property
    def cosines(self) -> np.ndarray:
        """(cells of a, cells of b)."""
        return (self.features[0] @ self.features[1].T).cpu().numpy()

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

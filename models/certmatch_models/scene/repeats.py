"""On a repeating pattern, a warp that is a period away fits as well as the true one."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional

from certmatch_models.scene.canvas import Canvas, grown, shrunk, stretched
from certmatch_models.scene.flow import Overlay, Overlayer
from certmatch_models.scene.mesh import Mesh
from certmatch_models.scene.seeds import Seeds

SIDE, PATCH = 200, 12  # pixels
FEW_PATCHES, MOST_PATCHES = 40, 250
FAINT = 0.12  # of the usual contrast
REPEATED, STRAIGHT, ALIKE, UNLIKE, LEAD = 0.8, 0.7, 0.6, 0.3, 0.1  # correlations
EXACT = 0.93
PATTERN_SHARE = 0.4  # of the patches that match
MOST_PLANES = 4


@dataclass(frozen=True)
class Repeats:
    """For patches of a, each (k,): the correlation with its place on b, and with the likest other on a."""

    own: np.ndarray
    rival: np.ndarray

    @classmethod
    def of(cls, overlay: Overlay, shown: np.ndarray, is_suspected: bool) -> "Repeats":
        """`shown` (rows, columns) is where b shows a. A few patches nearly always rule a pattern out."""
        a, b = (_coarse(one) for one in (overlay.a, overlay.b))
        if min(a.shape) <= 2 * PATCH:
            return cls(np.zeros(0), np.zeros(0))
        usable = np.zeros(a.shape, bool)
        inner = np.s_[PATCH:-PATCH, PATCH:-PATCH]  # the frame's edge marks both images alike
        usable[inner] = ~grown(~stretched(shown, a.shape[::-1]), PATCH // 2)[inner]
        few = cls._of_patches(a, b, usable, FEW_PATCHES)
        is_likely = is_suspected or (few.rival > REPEATED).sum() > PATTERN_SHARE / 2 * len(few.rival)
        return cls._of_patches(a, b, usable, MOST_PATCHES) if is_likely else few

    @classmethod
    def _of_patches(cls, a: np.ndarray, b: np.ndarray, usable: np.ndarray, most: int) -> "Repeats":
        middles = np.s_[PATCH // 2 : 1 - PATCH // 2, PATCH // 2 : 1 - PATCH // 2]
        lengths = PATCH * np.sqrt(cv2.blur(a * a, (PATCH, PATCH)).clip(min=1e-6))[middles]
        # In faint places, noise and the blocks of a JPEG tell one period from the next.
        usable = usable[middles] & (lengths > max(FAINT * PATCH, 0.6 * np.quantile(lengths, 0.8)))
        step = max(int(np.sqrt(usable.sum() / most)) + 1, PATCH // 2)
        y, x = (one * step for one in np.nonzero(usable[::step, ::step]))
        if not len(y):
            return cls(np.zeros(0), np.zeros(0))
        patches = (torch.from_numpy(sliding_window_view(one, (PATCH, PATCH))[y, x]) for one in (a, b))
        own, partners = (functional.normalize(one, dim=(1, 2)) for one in patches)  # type: ignore[arg-type]
        scores = functional.conv2d(torch.from_numpy(a)[None], own[:, None]).numpy()
        rivals = np.array([_rival(one / lengths, y[i], x[i]) for i, one in enumerate(scores)])
        return cls((own * partners).sum(dim=(1, 2)).numpy()[rivals >= 0], rivals[rivals >= 0])

    @property
    def are_many(self) -> bool:
        matching = self.own > UNLIKE
        return bool((self.rival[matching] > REPEATED).sum() > PATTERN_SHARE * matching.sum() + 3)

    @property
    def are_told_apart(self) -> bool:
        """Some patches are clearly more like their place on b than like any other place on a, and
        not many that are unique fail to match."""
        confirming = (self.own > ALIKE) & (self.own > self.rival + LEAD)
        contradicting = (self.own < UNLIKE) & (self.rival < REPEATED)
        return bool(confirming.sum() >= 2 + 0.02 * (self.own > UNLIKE).sum() + 0.5 * contradicting.sum())


def _coarse(picture: np.ndarray) -> np.ndarray:
    """Blurred first, since aliasing would make one period look unlike the next."""
    halved = (
        cv2.pyrDown(picture) if max(picture.shape) >= 2 * SIDE else cv2.GaussianBlur(picture, (0, 0), 0.5)
    )
    return shrunk(cv2.GaussianBlur(halved, (0, 0), 0.7 * max(max(halved.shape) / SIDE, 1)), SIDE)[0]


def _rival(scores: np.ndarray, row: int, column: int) -> float:
    """The highest of a patch's scores (rows, columns) away from its own place. It is -1 for a straight
    edge, which is like every place along it and so tells nothing."""
    scores[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = 0
    if scores[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4].max() > STRAIGHT:
        return -1
    y, x = np.unravel_index(scores.argmax(), scores.shape)
    peak = float(scores[y, x])
    # A period is seldom a whole number of pixels, so the top is found by a parabola each way.
    lines = [
        line
        for line in (scores[y, max(x - 1, 0) : x + 2], scores[max(y - 1, 0) : y + 2, x])
        if len(line) == 3
    ]
    return peak + sum((one[0] - one[2]) ** 2 / (8 * (2 * peak - one[0] - one[2]) + 1e-6) for one in lines)


def is_pattern(canvas: Canvas) -> bool:
    """Most of its detail comes again, all but exactly."""
    mesh = Mesh(canvas.size)
    itself = Overlayer(mesh, canvas.grey, canvas.grey, 1).along(mesh.nodes)
    rivals = Repeats.of(itself, np.ones(mesh.nodes.shape[:2], bool), False).rival
    return bool((rivals > EXACT).sum() > len(rivals) / 2 + 2)


def of_one_period(seeds: Seeds, overlayer: Overlayer, tolerance: float) -> Seeds:
    """On a pattern, each period has its own plane of seeds. This keeps the plane along which the images are
    most alike, and other seeds only where that one fails."""
    mesh, rest, tried = overlayer.mesh, seeds, list[tuple[float, np.ndarray, np.ndarray, np.ndarray]]()
    while len(tried) < MOST_PLANES and (plane := rest.homography(tolerance)) is not None:
        is_on = rest.errors(plane) < tolerance
        if is_on.sum() < 8:
            break
        targets = mesh.of_plane(plane, rest.a[is_on].mean(axis=0))
        shown = cv2.inRange(targets, (0, 0), overlayer.grey_b.shape[::-1]) > 0
        likeness = overlayer.along(targets).likeness(3)
        tried.append((np.quantile(likeness[shown], 0.1) + likeness[shown].mean(), plane, likeness, shown))
        rest = rest[~is_on]
    if not tried:
        return seeds
    _, plane, likeness, shown = max(tried, key=lambda one: one[0])
    fails = mesh.look_up((shown & (likeness < UNLIKE)).astype(np.float32)[..., None].repeat(2, 2), seeds.a)[
        :, 0
    ]
    return seeds[(seeds.errors(plane) < 3 * tolerance) | (fails > 0.5)]

"""The pairs of images on which the analysis is fitted: generated, real, and real ones altered."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from certmatch_models.geometry import inside, warp_points
from certmatch_models.pair.matches import Matches
from certmatch_models.training.datasets.instances import Instance
from certmatch_models.training.datasets.scene_pairs import ScenePair
from certmatch_models.training.datasets.warps import random_homography, warp_image
from research.synthetic import decoys
from research.synthetic.layers import layered_views
from research.synthetic.overlays import OVERLAYS
from research.synthetic.textures import Rng, image_of

EACH_KIND, PLAIN, LAYERED, ALTERED, MISMATCHED, UNRELATED, OBJECTS = 32, 40, 120, 3, 70, 120, 24
IN_A_RIG, MOVERS, PARALLAX, EACH_LIKENESS = 200, 64, 80, 12
SAME_PLACES = {"Face", "horse", "sheep", "cattle"}  # many of their photos do show one scene
Images = tuple[Image.Image, Image.Image]


@dataclass(frozen=True)
class Example:
    kind: str
    images: Images
    truth: Callable[[np.ndarray], np.ndarray] | None = None  # points (k, 2) of a, on b; NaN if not seen there
    landmarks: tuple[np.ndarray, np.ndarray] | None = None  # each (k, 2), by people's clicks
    is_one_scene: bool | None = True  # None where that is unknown, or a matter of taste
    is_related: bool | None = True
    has_depth: bool = False
    click_error: float = 0  # pixels: by how much the landmarks miss their own homography
    is_known: Callable[[np.ndarray], np.ndarray] = lambda points: np.ones(
        len(points), bool
    )  # the truth there

    @classmethod
    def of(cls, kind: str, decoy: decoys.Decoy) -> "Example":
        is_true = decoy.homography is not None
        return cls(
            kind,
            decoy.images,
            decoy.seen_truth if is_true else None,
            None,
            is_true,
            is_true,
            is_known=decoy.is_known,
        )


@dataclass(frozen=True)
class Sources:
    photos: list[list[Path]]  # by the kind of thing that they show
    objects: list[list[Instance]]  # likewise
    pairs: list[ScenePair]

    def examples(self) -> list[Callable[[], Example]]:
        """Each is drawn when it is called, from a seed of its own."""
        draws: list[tuple[str, Callable[[int, Rng], Example], int]] = [
            *((kind, partial(self._decoy, kind), EACH_KIND) for kind in decoys.KINDS),
            ("plain", self._plain, PLAIN),
            ("depth", self._layered, LAYERED),
            ("real", self.real, (1 + ALTERED) * len(self.pairs)),
            ("mismatched", self._mismatched, MISMATCHED),
            ("unrelated", self._unrelated, UNRELATED),
            ("objects", self._two_objects, OBJECTS * len(self.objects)),
            ("rig", self._in_a_rig, IN_A_RIG),
            ("mover", partial(self._decoy, "fixed camera"), MOVERS),
            ("parallax", self._parallax, PARALLAX),
            ("in common", self._little_in_common, EACH_LIKENESS * len(decoys.NOTHING_IN_COMMON)),
        ]
        return [
            partial(draw, index, np.random.default_rng([zlib.crc32(name.encode()), index]))
            for name, draw, count in draws
            for index in range(count)
        ]

    def some_photos(self, count: int, rng: Rng) -> list[Image.Image]:
        kinds = (self.photos[i] for i in rng.choice(len(self.photos), count, replace=False))
        return [Image.open(paths[rng.integers(len(paths))]).convert("RGB") for paths in kinds]

    def _decoy(self, kind: str, index: int, rng: Rng) -> Example:
        (a, b), variants = self.some_photos(2, rng), decoys.KINDS[kind]
        return Example.of(kind, variants[index % len(variants)]((a, b), rng))

    def _plain(self, index: int, rng: Rng) -> Example:
        (a, b), views = self.some_photos(2, rng), decoys.aligned if index % 2 else decoys.moved
        return Example.of("plain", decoys.degraded(None, views, (a, b), rng))

    def _layered(self, index: int, rng: Rng) -> Example:
        side = int(rng.uniform(300, 750))
        views = layered_views([ImageOps.contain(one, (side, side)) for one in self.some_photos(3, rng)], rng)
        return Example("depth", views.images, views.truth, has_depth=True)

    def _parallax(self, index: int, rng: Rng) -> Example:
        a, b = self.some_photos(2, rng)
        return replace(Example.of("depth", decoys.parallax((a, b), rng)), has_depth=True)

    def _little_in_common(self, index: int, rng: Rng) -> Example:
        """More of these for the scorers of appearance alone, which need no search."""
        (a, b), kinds = self.some_photos(2, rng), [*decoys.NOTHING_IN_COMMON.items()]
        kind, generate = kinds[index % len(kinds)]
        return replace(Example.of(kind, generate((a, b), rng)), is_one_scene=None)

    def real(self, index: int, rng: Rng) -> Example:
        """After the first round of the pairs, they are swapped, mirrored and warped."""
        pair, turn = self.pairs[index % len(self.pairs)], index // len(self.pairs)
        (a, b), (starts, ends) = pair.images(), pair.landmarks
        if turn % 2:
            a, b, starts, ends = b, a, ends, starts
        if turn > 1:
            warp = random_homography(b.size, rng, 0.2) @ _mirroring(b)
            starts, ends = warp_points(starts, _mirroring(a)), warp_points(ends, warp)
            a, b, kept = ImageOps.mirror(a), warp_image(b, warp), inside(ends, b.size)
            starts, ends = starts[kept], ends[kept]
        plane = pair.homography if pair.kind == "planar" and not turn else None
        truth = None if plane is None else partial(warp_points, homography=plane)
        has_depth = pair.kind in ("wide_baseline", "stereo")
        own = Matches(starts, ends).homography(10) if pair.homography is not None else None
        click_error = 0 if own is None else float(np.median(Matches(starts, ends).errors(own)))
        return Example(f"real {pair.kind}", (a, b), truth, (starts, ends), True, None, has_depth, click_error)

    def _mismatched(self, index: int, rng: Rng) -> Example:
        """One pair's a with the b of another of its kind."""
        pairs = [*filter(has_its_own_scene, self.pairs)]
        others = [(x, y) for x in pairs for y in pairs if x.kind == y.kind and x.name != y.name]
        first, second = others[rng.integers(len(others))]
        return Example("mismatched", (first.images()[0], second.images()[1]), None, None, False, False)

    def _unrelated(self, index: int, rng: Rng) -> Example:
        first, second = (self.objects[i] for i in rng.choice(len(self.objects), 2, replace=False))
        a, b = (one[rng.integers(len(one))] for one in (first, second))
        images = _framed(a, 300)[0], _framed(b, 300)[0]
        return Example(
            "unrelated", images, None, None, None if index % 3 else False, None if _are_akin(a, b) else False
        )

    def _two_objects(self, index: int, rng: Rng) -> Example:
        """Every third pair lies under an overlay."""
        members, side = self.objects[index % len(self.objects)], int(rng.choice([256, 400, 900]))
        (a, starts), (b, ends) = (
            _framed(members[i], side) for i in rng.choice(len(members), 2, replace=False)
        )
        kept = np.isfinite(starts + ends).all(axis=1)
        kind = f"two of {members[0].category}"
        if index // len(self.objects) % 3 == 2:
            ends, b = ends * a.size / b.size, b.resize(a.size)
            kind = [*OVERLAYS][rng.integers(len(OVERLAYS))]
            overlay = OVERLAYS[kind](a.size, rng)
            a, b = overlay.over(a, 0), overlay.over(b, 1)
            shows = decoys.Decoy((a, b), covered=overlay.covered).shows
            kept &= shows(np.nan_to_num(starts)) & shows(np.nan_to_num(ends))
        is_one_scene = None if members[0].category in SAME_PLACES else False
        return Example(kind, (a, b), None, (starts[kept], ends[kept]), is_one_scene)

    def _in_a_rig(self, index: int, rng: Rng) -> Example:
        """Before one backdrop and a fixed camera: in turn two of a kind, one that has moved, and two of
        different kinds."""
        first, second = (self.objects[i] for i in rng.choice(len(self.objects), 2, replace=False))
        ours, theirs = (first[i] for i in rng.choice(len(first), 2, replace=False))
        theirs = (theirs, ours, theirs, second[rng.integers(len(second))])[index % 4]
        backdrop, gain = ImageOps.contain(self.some_photos(1, rng)[0], (400, 400)), rng.uniform(0, 1) ** 2
        mode, stance = rng.choice(["RGB", "L"]), random_homography(backdrop.size, rng, 0.1)
        sides = []
        for one in ours, theirs:
            image, points = _framed(one, 400)
            warp = random_homography(backdrop.size, rng, rng.uniform(0.01, 0.1)) @ stance
            points = warp_points(points * backdrop.size / image.size, warp)
            hull = cv2.convexHull(points[np.isfinite(points[:, 0])].astype(np.int32))
            mask = cv2.fillConvexPoly(np.zeros(backdrop.size[::-1], np.uint8), hull, 255)
            mask = cv2.blur(cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (31, 31))), (9, 9))
            behind = image_of(np.asarray(backdrop) * gain + rng.normal(5, 1.5, (*mask.shape, 1)))
            laid = Image.composite(
                warp_image(image.resize(backdrop.size), warp), behind, Image.fromarray(mask)
            )
            sides.append((laid.convert(mode), points))
        (a, starts), (b, ends) = sides
        if index % 4 == 3:
            return Example("rig", (a, b), None, None, None, None if _are_akin(ours, theirs) else False)
        kept = inside(starts, a.size) & inside(ends, b.size)
        return Example("two of a kind in a rig", (a, b), None, (starts[kept], ends[kept]), None)


def has_its_own_scene(pair: ScenePair) -> bool:
    """All sections are of one tissue."""
    return pair.kind != "sections"


def _framed(one: Instance, longest: int) -> tuple[Image.Image, np.ndarray]:
    """Its box at that size or less, and its points (k, 2) there."""
    view = one.view()
    size = np.rint(np.multiply(view.extent, min(longest / max(view.extent), 2))).astype(int)
    return view.image.resize(size.tolist(), box=view.box), (one.keypoints - view.box[:2]) / view.extent * size


def _are_akin(a: Instance, b: Instance) -> bool:
    """One data set's categories are often alike, as horses and cattle are."""
    return a.category == b.category or a.point_names == b.point_names != ()


def _mirroring(image: Image.Image) -> np.ndarray:
    return np.array([[-1.0, 0, image.width], [0, 1, 0], [0, 0, 1]])

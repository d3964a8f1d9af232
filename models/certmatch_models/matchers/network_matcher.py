"""A matcher made of a frozen backbone, a network and rounding."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from certmatch_models.catalogue.checkpoint import Preprocessing
from certmatch_models.catalogue.trust import ConfidenceWeights
from certmatch_models.features.backbone import Backbone
from certmatch_models.features.lookup import look_up, look_up_pairs
from certmatch_models.features.pose import THUMBNAIL, THUMBNAILS, Pose, PoseSearch, Reference, pose_search
from certmatch_models.features.smoothing import smoothed
from certmatch_models.features.view import View
from certmatch_models.landmarks.model import TransferModel
from certmatch_models.matchers.assigner import Assigner, PaddingAssigner
from certmatch_models.matchers.dense_cost import cell_scores, total_scores
from certmatch_models.matchers.network import Graph, Network
from certmatch_models.matchers.otgm.kernels.buffers import can_fuse
from certmatch_models.matchers.otgm.kernels.solver import FusedOtgm
from certmatch_models.matchers.otgm.network import Otgm
from certmatch_models.matchers.prepared import Prepared, PreparingMatcher, fingerprint_of
from certmatch_models.matchers.protocol import Judgement
from certmatch_models.matchers.rounding import round_plans
from certmatch_models.matchers.signals import Signals, read_signals
from certmatch_models.pair.analysis import Analysis, analysis_of

PLAIN = Preprocessing()


@dataclass(frozen=True)
class CropFeatures:
    """One crop in a pose: the backbone's deepest map and the network's, each (1, side, side, width)."""

    pose: Pose
    raw: Tensor
    maps: tuple[Tensor, ...]

    def posed(self, points: Tensor) -> Tensor:
        """Points (batch, n, 2) from the unit box to the crop."""
        return self.pose.to_crop(points.to(self.raw.device))

    def graph(self, points: Tensor) -> Graph:
        return graph_at(self.maps, self.posed(points))


@dataclass
class PreparedPair(Prepared):
    matcher: "NetworkMatcher"
    assigner: Assigner
    views: tuple[View, View]
    features: tuple[CropFeatures, CropFeatures]
    analysis: Analysis
    is_quick: bool
    fused: FusedOtgm | None = None
    table: Tensor | None = None  # the dense plan's `cell_scores`, for a model that uses them

    def __call__(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        return self._solved(points_a, points_b)[1]

    def batch_size(self, n: int, m: int, device: torch.device, budget: int) -> int:
        return self.fused.batch_size(n, m, budget) if self.fused else super().batch_size(n, m, device, budget)

    @property
    def transfer_weights_hash(self) -> str | None:
        return self.matcher.dense.weights_hash if self.matcher.dense else None

    def fingerprint(self) -> list[float]:
        a, b = self.features
        return [*fingerprint_of(a.raw), *fingerprint_of(b.raw), *b.pose.matrix[:2].ravel().tolist()]

    def plan(self, points_a: Tensor, points_b: Tensor) -> Tensor:
        """Points in pixels to the soft plan (batch, n, m), differentiably."""
        points = self._on_maps(points_a, points_b)
        return _with_scores(self.assigner.plan(*self._graphs(points)), _scores_at(self.table, points))

    @torch.inference_mode()
    def signals(self, points_a: Tensor, points_b: Tensor) -> Signals:
        """Of the clean points (n, 2) and (m, 2), in pixels."""
        clean, is_partial = (points_a[None], points_b[None]), self.assigner.is_partial
        plans, (partners,) = self._solved(*clean)
        (a,), (b,) = on_maps = self._on_maps(*clean)
        total = _with_scores(plans, _scores_at(self.table, on_maps))
        maps = self.features[0].raw, self.features[1].raw
        return read_signals((plans[0], total[0]), partners, maps, (a, b), is_partial)

    def judge(self, points_a: Tensor, points_b: Tensor, partners: np.ndarray) -> Judgement | None:
        if self.matcher.confidence is None:
            return None
        confidence, by_model = self.confidences(points_a, points_b, partners[:, None])
        return Judgement(
            confidence[:, 0],
            None if by_model is None else self.analysis.related(by_model),
            self.analysis.object_doubt(1 if by_model is None else by_model),
        )

    def confidences(
        self, points_a: Tensor, points_b: Tensor, columns: np.ndarray | None = None
    ) -> tuple[np.ndarray, float | None]:
        """Of every pair (n, m) of the clean points, or of each of a's with its `columns` (n, k). Also the
        model's own estimate of `related`."""
        assert self.matcher.confidence
        right, related = self.unguessed.signals(points_a, points_b).weighed(self.matcher.confidence)
        columns = np.arange(len(points_b))[None] if columns is None else columns
        right = np.take_along_axis(right, columns, axis=1)
        starts, ends = points_a.cpu().numpy()[:, None], points_b.cpu().numpy()[columns]
        if not (pose := self.features[1].pose).is_upright:
            right = right.clip(max=pose.probability)
        return self.analysis.checked(right, starts, ends, 1 if related is None else related), related

    @property
    def unguessed(self) -> "PreparedPair":
        """Without a mirror that was only guessed, since just what holds without it can be trusted."""
        if not (pose := self.features[1].pose).is_mirrored:
            return self
        search = pose_search(*self.views, self.matcher.backbone, self.matcher.crop_size)
        return self.matcher.prepare_in(
            pose.flipped(), search, self.views, self.analysis, self.assigner.is_partial
        )

    @torch.inference_mode()
    def _solved(self, points_a: Tensor, points_b: Tensor) -> tuple[Tensor, Tensor]:
        points = self._on_maps(points_a, points_b)
        scores = _scores_at(self.table, points)
        if self.fused is None:
            a, b = self._graphs(points)
            return self.assigner(a, b, scores)
        plans = self.fused.plans(*points)
        return plans, round_plans(*self.assigner.to_round(plans, scores))

    def _on_maps(self, *points: Tensor) -> list[Tensor]:
        sides = zip(self.views, self.features, points, strict=True)
        return [features.posed(view.to_unit(side)) for view, features, side in sides]

    def _graphs(self, points: list[Tensor]) -> list[Graph]:
        return [graph_at(features.maps, side) for features, side in zip(self.features, points, strict=True)]


def _scores_at(tables: Tensor | None, points: list[Tensor]) -> Tensor | None:
    return None if tables is None else look_up_pairs(tables, *points)


def _with_scores(plans: Tensor, scores: Tensor | None) -> Tensor:
    """A network's soft plans (batch, n, m), with any dense plan's scores weighed in."""
    if scores is None:
        return plans
    total = total_scores(plans, scores)
    return ((total.log_softmax(dim=1) + total.log_softmax(dim=2)) / 2).exp()


def graph_at(maps: tuple[Tensor, ...], points: Tensor) -> Graph:
    return Graph(tuple(look_up(one, points) for one in maps), points)


class NetworkMatcher(PreparingMatcher):
    """A `Matcher` and a `PixelMatcher`."""

    def __init__(
        self,
        backbone: Backbone,
        network: Network,
        preprocessing: Preprocessing = PLAIN,
        confidence: ConfidenceWeights | None = None,
        dense: TransferModel | None = None,
    ) -> None:
        """With `dense`, that model's plan between the cells is a further cost."""
        self.dense = dense
        self.backbone, self.preprocessing, self.confidence = backbone, preprocessing, confidence
        self.network = network.to(backbone.device).eval().requires_grad_(False)
        self.crop_size = preprocessing.crop_size or backbone.spec.crop_size
        kind = PaddingAssigner if backbone.device.type == "cuda" and network.heeds_padding else Assigner
        self.may_fuse = backbone.device.type == "cpu"
        self.assigners = {partial: kind(self.network, partial) for partial in (False, True)}

    def prepare(self, a: View, b: View, allow_unmatched: bool = False) -> PreparedPair:
        """A mirror image of the very same thing is mirrored back, lest left be taken for right. With the
        dense plan, so is a very similar thing that faces the other way."""
        analysis = analysis_of(a, b, self.backbone, self.crop_size)
        b = replace(b, is_mirrored=True) if self.confidence and analysis.appearance.is_mirror_image else b
        search = pose_search(a, b, self.backbone, self.crop_size)
        return self.prepare_in(self._pose(search), search, (a, b), analysis, allow_unmatched)

    def prepare_in(
        self,
        pose: Pose,
        search: PoseSearch,
        views: tuple[View, View],
        analysis: Analysis,
        allow_unmatched: bool,
    ) -> PreparedPair:
        maps, table = self._projected((search.reference.maps, search.maps_in(pose)))
        features = CropFeatures(Pose(), *maps[0]), CropFeatures(pose, *maps[1])
        network, fused = self.network, None
        if self.may_fuse and type(network) is Otgm and can_fuse(network):
            fused = FusedOtgm(network, (features[0].maps, features[1].maps), allow_unmatched)
        return PreparedPair(
            self, self.assigners[allow_unmatched], views, features, analysis, network.is_quick, fused, table
        )

    @torch.inference_mode()
    def match_crops(
        self, crops_a: Tensor, crops_b: Tensor, points_a: Tensor, points_b: Tensor, allow_unmatched: bool
    ) -> Tensor:
        """Each sample chooses its own pose, since the clean images must choose nothing."""
        encode, posed_maps, posed_points = self.backbone.encode, [], []
        maps_a, maps_b = encode(crops_a), encode(crops_b)
        for of_a, of_b, crop, points in zip(maps_a, maps_b, crops_b, points_b, strict=True):
            search = PoseSearch(self.backbone, encode, Reference(of_a[None], np.ones(2)), crop, of_b[None])
            posed_maps.append(search.maps_in(pose := self._pose(search)))
            posed_points.append(pose.to_crop(points))
        maps, tables = self._projected((maps_a, torch.cat(posed_maps)))
        a, b = graph_at(maps[0][1], points_a), graph_at(maps[1][1], torch.stack(posed_points))
        return self.assigners[allow_unmatched](a, b, _scores_at(tables, [a.points, b.points]))[1]

    def warm_up(self) -> None:
        """Compile the CPU's kernels or record the GPU's, for all point counts, so that no job has to."""
        device, blank = self.backbone.device, View.whole(Image.new("RGB", (8, 8)))
        prepared = self.prepare(blank, blank)
        if prepared.fused:
            prepared(*torch.rand(2, 1, 2, 2))
        if device.type == "cuda":
            self.backbone.record(1, self.crop_size)
            self.backbone.record(THUMBNAILS, THUMBNAIL)
        maps = tuple(torch.randn_like(one) for one in prepared.features[0].maps)
        for assigner in self.assigners.values():
            if isinstance(assigner, PaddingAssigner):
                assigner.record(
                    lambda batch, count: graph_at(maps, torch.rand(batch, count, 2, device=device)),
                    self.dense is not None,
                )

    def _pose(self, search: PoseSearch) -> Pose:
        return search.best(may_mirror=bool(self.dense)) if self.preprocessing.turns else Pose()

    def _projected(
        self, maps: tuple[Tensor, Tensor]
    ) -> tuple[list[tuple[Tensor, tuple[Tensor, ...]]], Tensor | None]:
        """The backbone's (batch, side, side, channels) to those of `CropFeatures`, and any `cell_scores`."""
        deepest = self.backbone.deepest
        read = slice(-self.network.read_width, None) if self.network.read_width else slice(None)
        smooth = [smoothed(one[..., read], self.preprocessing.smoothing) for one in maps]
        features = [
            (deepest(one), tuple(x.contiguous() for x in self.network.project(one))) for one in smooth
        ]
        if self.dense is None:
            return features, None
        describe = self.dense.network
        return features, cell_scores(describe(maps[0]), describe(maps[1]), describe.raw_width)

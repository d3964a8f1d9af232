"""What a caller gets back. Unknown fields are ignored, so an old client reads a newer service."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from certmatch.grids import GridMap
from certmatch.notices import Notice, notice, side_of, uncoded

MOST_REMARKS, LONGEST_REMARK, LONGEST_NOTICE = 16, 400, 4000
Remark = Annotated[str, Field(max_length=LONGEST_REMARK)]
Remarks = Annotated[list[Remark], Field(max_length=MOST_REMARKS, fail_fast=True)]


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Noticed(Reply):
    notices: list[Notice] = []
    """Whatever looks wrong, each with a code. A cause of distrust comes first."""
    warnings: list[str] = []
    """Their messages."""

    @model_validator(mode="after")
    def _in_both_forms(self) -> Self:
        """What was stored without notices has its warnings alone."""
        self.notices = self.notices or [*map(uncoded, self.warnings)]
        self.warnings = [one.message for one in self.notices]
        return self


class Radius(Reply):
    """L2 budgets, each shared by all the points (or pixels) that it covers."""

    a: float
    """For image a, with b held still."""
    b: float
    joint: float
    """For both images at once."""
    per_point: float | None
    """How far every point of both images may move at once. Null for pixel noise."""


class Match(Reply):
    a: int
    """Position in the caller's own list."""
    b: int
    point_a: tuple[float, float]
    point_b: tuple[float, float]
    label_a: str | None
    label_b: str | None
    count: int | None = None
    alpha: float | None = None
    p_lower: float | None = None
    certified: bool = False
    radius: Radius | None = None
    confidence: float | None = None
    """The estimated probability that this pair is right. Null for a model that gives none."""
    trusted: bool = False
    """Its confidence reaches `min_confidence`, it is certified unless `samples` was 0, and it is proved if
    `max_error` was given."""
    distrust: str | None = None
    """The code of the reason why it is not trusted. Null if it is."""
    exact_radius: float | None = None
    """While every point of both images moves by less than this many pixels, the plain matcher keeps this
    pair, with certainty. Null for a model that cannot prove one."""
    proved: bool | None = None
    """The plain matcher keeps this pair, with certainty, wherever the points lie within `max_error`. False
    claims nothing. Null without `max_error`."""


class Transferred(Reply):
    a: int
    """Position in the caller's own list."""
    point_a: tuple[float, float] | None
    """Null for a landmark that only the other templates have."""
    point_b: tuple[float, float]
    """It may lie outside b, and is then never trusted."""
    label_a: str | None
    confidence: float
    """The estimated probability that the point is visible in b, and within `tolerance` of `point_b`."""
    trusted: bool
    """Its confidence reaches `min_confidence`."""
    distrust: str | None = None
    """The code of the reason why it is not trusted. Null if it is."""
    drift: float | None
    """The most that `point_b` moves, in pixels, while `point_a` moves by up to one. Null between objects,
    where it is not proved."""
    error_radius: float | None = None
    """An estimate: if b shows the point, it lies within so many pixels of `point_b` with probability 0.9.
    Null in a result stored without one."""


class Disagreement(Reply):
    template: int | None
    """Position in `templates`; null for a."""
    point: int
    predicted: tuple[float, float]
    """Where the others put it."""
    error: float
    """In that template's pixels."""


class Coverage(Reply):
    """A conformal bound on the expected share of a new image's landmarks within their `error_radius`."""

    at_least: float
    images: int
    """The labelled ones that it rests on."""
    supposes: str


class LeaveOneOut(Reply):
    """Each labelled image, a included, as the others predict it."""

    errors: list[float | None]
    """For each landmark, the median in pixels. Null if fewer than two have it."""
    disagreements: list[Disagreement]
    """Labels that lie so far from their prediction that they should be checked, the worst first."""
    coverage: Coverage | None = None
    """Null with fewer than nine labelled images."""


class Grid(Reply):
    """A deformable warp, which is bilinear between its nodes and one to one."""

    spacing: int = Field(gt=0)
    """The node in row i and column j lies at (j, i) times so many of a's pixels. They cover all of a."""
    points: list[list[tuple[float, float]]]
    """Where each node lands on b."""
    error_radius: list[list[float]]
    """An estimate: the true place of each lies within so many of b's pixels with probability 0.9."""


class Transform(Reply):
    kind: str
    matrix: list[list[float]]
    """(3, 3) from a's pixels to b's, with (0, 0) at the corner of the first pixel. Of a deformable warp, it
    is the affine part."""
    matrix_opencv: list[list[float]]
    """The same with (0, 0) at that pixel's centre, as `cv2.warpPerspective` takes it."""
    inliers: list[int]
    """Positions in `matches`. With a `bound`, the matches that it supposes to be right."""
    confidence: float
    """The estimated probability that its median error over the overlap is within `tolerance`."""
    trusted: bool
    distrust: str | None = None
    """The code of the reason why it is not trusted. Null if it is."""
    error_radius: float
    """An estimate: that median error is below so many of b's pixels with probability 0.9."""
    bound: float | None = None
    """Of an affine map or a similarity, proved with `max_error`: nowhere in a's box is it further from the
    true map than so many of b's pixels, if the inliers are right and the true map is of this kind."""
    grid: Grid | None = None
    """Null unless it is `deformable`."""

    def apply(self, points: ArrayLike) -> np.ndarray:
        """Points (..., 2) of a, on b. One beyond a homography's horizon is NaN."""
        return self.as_function()(np.asarray(points, dtype=float))

    def apply_inverse(self, points: ArrayLike) -> np.ndarray:
        """Points (..., 2) of b, on a."""
        return self.as_function(is_inverse=True)(np.asarray(points, dtype=float))

    def as_function(self, is_inverse: bool = False) -> Callable[[np.ndarray], np.ndarray]:
        """For many calls, since a grid takes milliseconds to read."""
        matrix = np.array(self.matrix)
        if self.grid is None:
            return partial(_projected, matrix=np.linalg.inv(matrix) if is_inverse else matrix)
        bent = GridMap(self.grid.spacing, np.array(self.grid.points), matrix[:2, :2])
        return bent.inverse if is_inverse else bent


def _projected(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    x, y, depth = (points[..., 0] * row[0] + points[..., 1] * row[1] + row[2] for row in matrix)
    depth = np.where(depth > 0, depth, np.nan)
    return np.stack([x / depth, y / depth], axis=-1)


class Detected(Reply):
    a: list[tuple[float, float]]
    b: list[tuple[float, float]]


class Unmatched(Reply):
    a: list[int]
    b: list[int]


class SideRadii(Reply):
    lower: float
    """The only one of the three that is a guarantee in every direction."""
    upper: float
    volume: float | None


class Radii(Reply):
    a: SideRadii
    b: SideRadii
    joint: float
    per_point: float | None


class SampledSize(Reply):
    half_width_sigmas: float
    fraction: float


class Certificate(Reply):
    certified: bool
    reason: str | None
    """Why it abstained, and what would help."""
    abstention: Notice | None = None
    """The same, with its code."""
    unstable_points: list[int]
    """Points of a that kept changing partner, worst first."""
    similarity: float
    required_matches: int
    count: int
    samples: int
    selection_samples: int
    alpha: float
    p_hat: float
    p_lower: float
    mahalanobis_radius: float | None
    alpha_total: float
    """The headline, the matches and the subspaces all hold together at this level."""
    bound: str
    """`clopper_pearson`, or `beta_mixture_sequence` with a target radius; it serves every bound here."""
    stopped_because: str
    """`all_samples`, `target_certified`, `target_ruled_out` or `empty_core`."""
    target_radius: float | None
    radii: Radii | None
    sampled: list[SampledSize]
    failed_samples: int = 0
    """Of `samples`, those to which the matcher gave no valid answer. They count against every claim."""
    target_met: bool | None = None
    """Whether the joint radius reaches `target_radius`; `certified` may hold at a smaller one. Null without
    a target."""

    @model_validator(mode="after")
    def _derive_the_rest(self) -> Self:
        """Here, so that results which were stored without these fields have them too."""
        if self.reason and not self.abstention:
            self.abstention = uncoded(self.reason)
        if self.target_met is None and self.target_radius is not None:
            self.target_met = self.radii is not None and self.radii.joint >= self.target_radius
        return self


class Subspace(Reply):
    similarity: float
    required_matches: int
    count: int
    alpha: float
    p_hat: float
    p_lower: float
    radius: Radius | None


class NoiseUsed(Reply):
    on: str
    sigma: tuple[float, float]
    correlation: float
    unit: str


class InputRecord(Reply):
    image_sha256: str
    keypoints_sha256: str
    size: tuple[int, int]
    box: tuple[float, float, float, float]
    points: int
    max_error: float | list[float | None] | None = None
    """As the request stated it."""


class Provenance(Reply):
    model: str
    weights_sha256: str | None
    backbone: str | None
    backbone_sha256: str | None
    seed: int
    allow_unmatched: bool
    device: str
    version: str
    a: InputRecord
    b: InputRecord
    templates: list[InputRecord] = []
    transform: str | None = None
    """The kind that was asked for."""
    matches_given: bool = False
    """The matches are the caller's own, which were only judged. A point may then be in several."""
    transfer_sha256: str | None = Field(
        None, validation_alias=AliasChoices("transfer_sha256", "carrier_sha256")
    )
    """Of the transfer model, where it ran: for `otgm`, `dense`, and points between two objects."""
    precision: str | None = None
    """Of the backbone's products, in selection and count alike: `float32`, `float16`, `int7`, `int8`,
    or `int8+bfloat16`, where the second is attention's."""
    generator: str | None = None
    """Of the noise, where any was drawn."""


class PrecisionGuarantee(Reply):
    """With probability 1 - `delta`, that share of trusted matches is right, on pairs like the tested ones."""

    precision: float
    delta: float
    pairs: int
    data: str


class Reading(Noticed):
    """How a keypoint file was understood."""

    format: Remark | None
    """Null for points that came in no file."""
    frame: Remark
    """That of the file's numbers. The result's are always in pixels."""
    notes: Remarks = []
    """What was converted or dropped."""
    notices: Annotated[list[Notice], Field(max_length=MOST_REMARKS, fail_fast=True)] = []
    """These are among the result's too."""
    warnings: Annotated[list[str], Field(max_length=MOST_REMARKS, fail_fast=True)] = []

    @model_validator(mode="after")
    def _is_short(self) -> Self:
        """A caller may send it."""
        if any(len(one.model_dump_json()) > LONGEST_NOTICE for one in self.notices):
            raise ValueError(f"a notice is over the limit of {LONGEST_NOTICE} characters")
        return self


class Result(Noticed):
    summary: str | None = None
    """A sentence or two for a person, the most useful first. Null in a result stored without one."""
    proved: bool | None = None
    """There are matches, and every one is proved. Null without `max_error`."""
    matches: list[Match]
    unmatched: Unmatched
    certificate: Certificate | None
    subspaces: list[Subspace]
    noise: NoiseUsed | None
    provenance: Provenance
    related: float | None = None
    """The estimated probability that the images show one scene, or one kind of thing."""
    same_scene: float | None = None
    """The estimated probability that they show one scene. Null where no warp between them was sought."""
    min_confidence: float | None = None
    """The threshold that `trusted` was decided by."""
    tolerance: float | None = None
    """Within so many pixels of b, `confidence` counts a point, or any transform, as right. Null for
    matches between objects."""
    precision_guarantee: PrecisionGuarantee | None = None
    """Only from a model calibrated for it, and only under the threshold and options that were tested."""
    transferred: list[Transferred] = []
    """Each of a's points on b, where b came without keypoints."""
    transform: Transform | None = None
    """Null if none was asked for, or none could be fitted."""
    leave_one_out: LeaveOneOut | None = None
    """Null without labelled `templates`."""
    self_trained_on: int = 0
    """How many of the unlabelled `templates` served, through their estimates."""
    detected: Detected | None = None
    """The points that the indices refer to, where neither image came with any."""
    job_id: str | None = None
    """Null in process. Two results that differ only in this are equal."""
    metadata: dict[str, str] = {}
    """The request's."""
    readings: dict[str, Reading] = {}
    """By side, where its points came from a file or were converted. Equality leaves these out too."""

    def __eq__(self, other: object) -> bool:
        own = {"job_id": self.job_id, "readings": self.readings}
        return isinstance(other, Result) and vars(self) == vars(other) | own

    def add_readings(self, readings: Mapping[Any, Reading]) -> None:
        """No worker sees a file, so these join the result afterwards."""
        self.readings = dict(readings)
        for key, reading in readings.items():
            for one in reading.notices:
                placed = {"field": f"{key}.keypoints", "message": f"{side_of(key)}: {one.message}"}
                self.notices.append(one.model_copy(update=placed))
        self.warnings = [one.message for one in self.notices]

    @property
    def pairs(self) -> list[Match | Transferred]:
        return [*self.matches, *self.transferred]

    @model_validator(mode="after")
    def _all_distrust_has_a_code(self) -> Self:
        """Also in a result that was stored without them."""
        for one in [*self.pairs, *filter(None, [self.transform])]:
            if not (one.trusted or one.distrust):
                stable = (one.certified or not self.certificate, one.proved) if isinstance(one, Match) else ()
                one.distrust = distrust_of(one.confidence, self.min_confidence or 0, *stable) or "uncoded"
        return self

    @model_validator(mode="after")
    def _counts_are_possible(self) -> Self:
        samples = self.certificate.samples if self.certificate else 0
        claims: list[Certificate | Match | Subspace | None] = [
            self.certificate,
            *self.matches,
            *self.subspaces,
        ]
        for claim in claims:
            if claim and not 0 <= (claim.count or 0) <= samples:
                raise ValueError(f"a count of {claim.count} out of {samples} samples is impossible")
        return self

    def trusted_points(self) -> tuple[np.ndarray, np.ndarray]:
        """The trusted matches or transferred points as two float32 arrays (k, 2), as OpenCV takes them."""
        return _points_of([pair for pair in self.pairs if pair.trusted and pair.point_a])

    def proved_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Likewise the proved matches, which `max_error` cannot change but which may be wrong."""
        return _points_of([match for match in self.matches if match.proved])

    def certified_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Likewise the certified matches, which are stable but may be wrong."""
        return _points_of([match for match in self.matches if match.certified])


def distrust_of(
    confidence: float | None, least: float, is_certified: bool = True, is_proved: bool | None = None
) -> str | None:
    """None if it is trusted. A point outside its box or on a transparent pixel has a confidence of 0."""
    if confidence is None:
        return "no_confidence"
    if not (confidence >= least and confidence > 0):
        return "low_confidence"
    if not is_certified:
        return "not_certified"
    return "not_proved" if is_proved is False else None


def _points_of(matches: Sequence[Match | Transferred]) -> tuple[np.ndarray, np.ndarray]:
    pairs = [(match.point_a, match.point_b) for match in matches]
    a, b = np.array(pairs, dtype=np.float32).reshape(-1, 2, 2).transpose(1, 0, 2).copy()
    return a, b


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELED = "canceled"

    @property
    def is_final(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING)


class Progress(Reply):
    done: int
    total: int


class Delivery(Reply):
    """Of a job's webhook."""

    url: str
    status: Literal["pending", "delivered", "failed"] = "pending"
    """`pending` until the receiver has answered with 2xx, or the last attempt has failed."""
    attempts: int = 0
    error: str | None = None
    """Why the latest attempt failed."""


class Job(Reply):
    id: str
    status: Status
    progress: Progress
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    result: Result | None = None
    error: Notice | None = None
    metadata: dict[str, str] = {}
    webhook: Delivery | None = None


class JobPage(Reply):
    jobs: list[Job]
    """Newest first, without their results."""
    next: str | None
    """Pass as `cursor` for the next page."""


class StoredImage(Reply):
    id: str
    """A request's `image_id`."""
    size: list[int]
    """Width and height, as displayed."""
    expires_at: datetime


class ModelNoise(Reply):
    sigma: float
    """For ten points, in pixels of a 256 x 256 box."""
    sigma_by_count: dict[int, float]
    """Empty for a model whose noise has not been searched."""
    correlation: float
    pixel_sigma: float | None
    """Null for a model that cannot be certified against pixel noise."""


class ModelLimits(Reply):
    max_points: int
    allow_unmatched: bool
    keypoints_optional: bool = False
    """It transfers points from a to b, and finds its own."""
    max_error: bool = False
    """It can prove its matches for a stated error."""


class ModelInfo(Reply):
    name: str
    default: bool = False
    backbone: str | None
    weights_sha256: str | None
    noise: ModelNoise
    limits: ModelLimits
    crop_size: int | None = None
    """The side in pixels at which its backbone sees a box; null if it has none."""
    version: str | None = None
    """Of the release that serves it."""


class FailedModel(Reply):
    name: str
    error: str

    def __str__(self) -> str:
        return self.as_notice().message

    def as_notice(self) -> Notice:
        return notice("model_failed", "model", model=self.name, cause=self.error)


class ModelList(Noticed):
    models: list[ModelInfo]
    """Those that take jobs."""
    failed: list[FailedModel] = []
    """Those that did not load. One whose fault may pass, or that loaded elsewhere, is in `models` too."""


class Problem(Notice):
    """RFC 9457, with a notice's fields. `detail` is its field and its message."""

    type: str
    title: str
    status: int
    detail: str

    def as_notice(self) -> Notice:
        return Notice(**self.model_dump(exclude={"type", "title", "status", "detail"}))

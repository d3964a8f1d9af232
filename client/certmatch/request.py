"""What a caller sends."""

import base64
import binascii
from collections.abc import Mapping
from math import lgamma, log, pi
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from certmatch.errors import InputError
from certmatch.frames import Frame
from certmatch.result import Reading

MOST_ERROR = 10_000  # pixels
MOST_TEMPLATES, MOST_MATCHES = 64, 50_000
MOST_UNLABELLED, MOST_TO_SELF_TRAIN = 20, 5  # templates that are used, beside up to so many labelled images
PYDANTIC_CODES = {
    "missing": "missing_field",
    "extra_forbidden": "unknown_field",
    "json_invalid": "invalid_json",
}


def _from_base64(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.startswith(("http://", "https://")):
        raise ValueError("the service fetches no URLs; send the file's bytes as base64")
    encoded = value.partition(",")[2] if value.startswith("data:") else value
    try:
        return base64.b64decode(encoded.encode().translate(None, b" \r\n"), altchars=b"-_", validate=True)
    except binascii.Error as error:
        raise ValueError(f"not base64: {error}") from error


def _as_errors(value: Any) -> Any:
    """Here, since a union's own complaints would name its members."""
    value = value.tolist() if hasattr(value, "tolist") else value
    for error in value if isinstance(value, list | tuple) else [value]:
        is_number = isinstance(error, int | float | np.floating | np.integer) and not isinstance(error, bool)
        if error is not None and not (is_number and 0 <= error <= MOST_ERROR):
            raise ValueError(
                f"give a number of pixels from 0 to {MOST_ERROR}, or a list with one for each point"
            )
    return value


def _as_pairs(value: Any) -> Any:
    """Also from an array, a tensor, or OpenCV's list of `DMatch`."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return value
    pairs = [(one.queryIdx, one.trainIdx) if hasattr(one, "queryIdx") else one for one in value]
    return [tuple(one) if isinstance(one, list | np.ndarray) else one for one in pairs]


ImageBytes = Annotated[
    bytes,
    BeforeValidator(_from_base64),
    PlainSerializer(lambda data: base64.b64encode(data).decode(), when_used="json"),
    WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
]
Point = tuple[FiniteFloat, FiniteFloat]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
Label = Annotated[str, AfterValidator(lambda text: text.encode().decode())]  # refuses half an emoji
# Without fail_fast, a long list of wrong items becomes as long a list of errors.
Points = Annotated[list[Point | None], Field(fail_fast=True)]
Labels = Annotated[list[Label | None], Field(fail_fast=True)]
MaxError = Annotated[float | list[float | None], BeforeValidator(_as_errors)]
Matches = Annotated[
    list[tuple[NonNegativeInt, NonNegativeInt]],
    Field(max_length=MOST_MATCHES, fail_fast=True),
    BeforeValidator(_as_pairs),
]
# Far below the floor, floating point would swallow the noise and the certificate with it.
Sigma = Annotated[float, Field(ge=1e-3, le=1e6, allow_inf_nan=False)]
ImageId = Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
Readings = dict[Literal["a", "b"], Reading]
Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=500)]], Field(max_length=32)
]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Picture(Strict):
    image: ImageBytes = Field(default_factory=bytes, repr=False)
    """An image file, in base64."""
    image_id: ImageId | None = None
    """In place of `image`: one that was stored by POST /v1/images."""


class Template(Picture):
    keypoints: Points | None
    """The same landmarks as a's, in a's order, with null for a missing one. Null in place of the list marks
    an unlabelled image of the same kind, whose estimates may then help."""
    box: Box | None = None
    partial: bool = False
    """Only some points were corrected here. A null then does not say that the image lacks the landmark."""


class Side(Picture):
    keypoints: Points | None = None
    """(x, y) in pixels of the image as displayed. null is a missing point, which keeps its index. Left out
    on b, a's points are transferred; left out on both, the service finds its own."""
    labels: Labels | None = None
    """One for each keypoint; echoed back, and never shown to the matcher."""
    box: Box | None = None
    """(x0, y0, x1, y1) of the object. A box that follows the keypoints is outside the guarantee."""
    max_error: MaxError | None = None
    """By how many pixels each point may be off: one number, or one for each keypoint. Each match then says
    whether it is `proved`. If only one side has it, the other's points count as exact."""


Templates = Annotated[list[Template], Field(max_length=MOST_TEMPLATES, fail_fast=True)]


class Noise(Strict):
    on: Literal["keypoints", "pixels"] = "keypoints"
    sigma: Sigma | tuple[Sigma, Sigma] | None = None
    """Keypoints: in pixels, one number or [for a, for b]. Pixels: on RGB values in [0, 1]."""
    correlation: Annotated[float, Field(ge=0, lt=0.5)] | None = None
    """Between neighbours in the keypoint list."""

    @model_validator(mode="after")
    def _pixel_noise_is_isotropic(self) -> Self:
        if self.on == "pixels" and (self.correlation or isinstance(self.sigma, tuple)):
            raise ValueError("pixel noise takes one sigma and no correlation")
        return self


class Options(Strict):
    model: str | None = Field(None, max_length=200)
    """A name from /v1/models. Default: the service's default model."""
    noise: Noise = Noise()
    similarity: float = Field(0.9, gt=0, le=1)
    """The share of the core's pairs that a noisy match must keep."""
    alpha: float = Field(0.001, ge=1e-12, le=0.3)
    """The accepted probability of a false certificate."""
    target_radius: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Stop as soon as this joint radius is certified or out of reach; `samples` is then a cap."""
    samples: int = Field(1000, ge=0, lt=2**53, validate_default=True)
    """0 only matches: no noise, and a null certificate."""
    selection_samples: int | None = Field(None, ge=1, lt=2**53)
    """Default: a tenth of `samples`, and at most 100 with `target_radius`."""
    seed: int | None = Field(None, ge=0, lt=2**53)
    """Default: drawn at submit, and recorded. A seed that an attacker knows voids the certificate."""
    allow_unmatched: bool = False
    """Points on both sides may go without a partner. Without `max_error`, `scene` always allows that."""
    min_confidence: float | None = Field(None, ge=0, le=1)
    """The least confidence of a trusted match. Default: the model's calibrated threshold, or else 0.9."""
    tolerance: float | None = Field(None, ge=0.01, le=MOST_ERROR)
    """Within so many pixels of b, a transferred point or a transform counts as right. Default: 3 in a
    scene, and between objects 3 % of the longer side of b's box."""
    transform: Literal["homography", "affine", "similarity", "deformable"] | None = None
    """Also fit this kind of transform from a to b, and judge it."""

    @field_validator("samples")
    @classmethod
    def _could_certify(cls, samples: int, info: ValidationInfo) -> int:
        anytime = info.data.get("target_radius") is not None
        if "alpha" in info.data and (samples or anytime):
            fewest = fewest_samples(info.data["alpha"], anytime)
            if samples < fewest:
                facts = {"samples": samples, "alpha": info.data["alpha"], "retry_with": {"samples": fewest}}
                raise InputError("too_few_samples", **facts)
        return samples

    @property
    def selection(self) -> int:
        if not self.samples:
            return 0
        tenth = max(self.samples // 10, 1)
        return self.selection_samples or (tenth if self.target_radius is None else min(tenth, 100))


class JobOptions(Options):
    webhook: str | None = Field(None, max_length=2000)
    """A URL to which the job is posted when it ends. It must lie under one that the operator lists."""
    metadata: Metadata = {}
    """Short strings of the caller's own, echoed on the job and its result."""
    matches: Matches | None = None
    """The caller's own pairs, as indices into a's and b's keypoints. They are judged as they are, and nothing
    is sampled or certified."""

    @model_validator(mode="after")
    def _given_matches_need_no_samples(self) -> Self:
        if self.matches is not None and self.target_radius is not None:
            raise InputError("conflicting_fields", "target_radius", other="matches")
        if self.matches is not None:
            self.samples = 0
        return self


class JobRequest(JobOptions):
    a: Side
    b: Side
    templates: Templates = []
    """More labelled images like a, from which its points are transferred too."""
    readings: Readings = {}
    """From a client that read the keypoint files itself; echoed on the result."""

    @property
    def lacks_keypoints(self) -> bool:
        return self.a.keypoints is None or self.b.keypoints is None

    @property
    def max_error_field(self) -> str | None:
        """The first that is given, if any is."""
        return next(
            (f"{key}.max_error" for key, side in self.sides.items() if side.max_error is not None), None
        )

    @property
    def sides(self) -> dict[str, Side]:
        return {"a": self.a, "b": self.b}

    @property
    def labelled_templates(self) -> list[int]:
        """Their positions in `templates`."""
        return [index for index, one in enumerate(self.templates) if one.keypoints is not None]

    @property
    def pictures(self) -> dict[str, Side | Template]:
        """Each by its field: `a`, `b`, `templates.0` and so on."""
        return {**self.sides, **{template_field(index): one for index, one in enumerate(self.templates)}}

    def with_images(self, images: Mapping[str, bytes]) -> Self:
        """`images`, by field, take the place of what those pictures had."""
        a, b, *templates = (
            one.model_copy(update={"image": images[key], "image_id": None}) if key in images else one
            for key, one in self.pictures.items()
        )
        return self.model_copy(update={"a": a, "b": b, "templates": templates})


def template_field(index: int) -> str:
    return f"templates.{index}"


class SideOptions(Strict):
    labels: Labels | None = None
    box: Box | None = None
    max_error: MaxError | None = None
    object: int | None = None
    """Which object of a file that holds several."""
    format: str | None = Field(None, max_length=40)
    """Of the keypoint file. Default: recognised by its content."""
    frame: (
        Annotated[str, Field(max_length=100), AfterValidator(lambda text: str(Frame.named(text)))] | None
    ) = None
    """Of the keypoints, such as `normalised` or `percent,y_up`. Default: the format's, or else pixels."""
    image_name: str | None = Field(None, max_length=4096)
    """What the keypoint file calls this image. Default: the image file's own name, where that is known."""


class CallSide(SideOptions):
    channel: NonNegativeInt | None = None
    """The one channel or band of the image that is sent."""


class CallOptions(JobOptions):
    """The keyword arguments of `certify`."""

    a: CallSide = CallSide()
    b: CallSide = CallSide()


class UploadSide(SideOptions):
    image_id: ImageId | None = None
    """In place of the image file."""
    keypoints: Points | None = None
    """In place of the keypoint file."""


class UploadOptions(JobOptions):
    a: UploadSide = UploadSide()
    b: UploadSide = UploadSide()
    templates: Templates = []
    """The image of each may also be a file of the form, named as in `image_templates.0`."""
    readings: Readings = {}


def fewest_samples(alpha: float, anytime: bool) -> int:
    """The count at which unanimous samples first bound the probability above one half."""
    samples = 1
    while samples * log(2) + anytime * (lgamma(samples + 0.5) - lgamma(samples + 1) - log(pi) / 2) <= -log(
        alpha
    ):
        samples += 1
    return samples


def first_input_error(error: ValidationError, within: str = "") -> InputError:
    """Pydantic's first complaint, without the input, which may be a whole image."""
    complaint = error.errors(include_input=False)[0]
    # Union members appear in the location by their type's name.
    field = (
        ".".join(str(part)[:100] for part in complaint["loc"] if "constrained-" not in str(part)) or within
    )
    cause = complaint.get("ctx", {}).get("error") if complaint["type"] == "value_error" else complaint["msg"]
    if isinstance(cause, InputError):
        return cause.at(cause.field or field)
    return InputError(PYDANTIC_CODES.get(complaint["type"], "invalid_value"), field, cause=cause)

"""A request as it is stored: its images apart, as bytes and under their hashes, so that each is kept once."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic_core import to_json

from certmatch.request import JobRequest
from certmatch_worker.queue.compatibility import IMAGES_APART, NO_KEYPOINTS, needs_of

INPUTS = ("a", "b")


@dataclass(frozen=True)
class StoredRequest:
    payload: bytes
    needs: set[str]
    names: dict[str, str] = field(default_factory=dict)  # of its images, by role
    images: dict[str, bytes] = field(default_factory=dict)  # by name

    @classmethod
    def whole(cls, request: JobRequest) -> "StoredRequest":
        """With its images inside, in base64, which is all that a worker of release 0.1 can read."""
        document = request.model_dump(mode="json", exclude_defaults=True)
        return cls(
            to_json(document), needs_of(document) | ({NO_KEYPOINTS} if request.lacks_keypoints else set())
        )

    @classmethod
    def apart(cls, request: JobRequest, owner: str, previews: Mapping[str, bytes]) -> "StoredRequest":
        """Keys share no images, so that none can learn what another has sent."""
        contents = {key: getattr(request, key).image for key in INPUTS}
        contents |= {preview_of(key): content for key, content in previews.items()}
        names = {role: f"{owner}:{hashlib.sha256(content).hexdigest()}" for role, content in contents.items()}
        rest = cls.whole(with_images(request, dict.fromkeys(INPUTS, b"")))
        return cls(
            rest.payload, rest.needs | {IMAGES_APART}, names, {names[role]: contents[role] for role in names}
        )


def preview_of(key: str) -> str:
    return f"preview of {key}"


def for_the_overlay(names: Mapping[str, str]) -> dict[str, str]:
    """What a job that has succeeded keeps of its images: for each side the preview, if it has one."""
    return {role: name for role, name in names.items() if preview_of(role) not in names}


def with_images(request: JobRequest, images: Mapping[str, bytes]) -> JobRequest:
    sides = {key: getattr(request, key).model_copy(update={"image": images[key]}) for key in images}
    return request.model_copy(update=sides)

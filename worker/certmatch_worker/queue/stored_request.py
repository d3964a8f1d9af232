"""A request as it is stored: its images apart, as bytes and under their hashes, so that each is kept once."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic_core import to_json

from certmatch.request import JobRequest
from certmatch_worker.queue.compatibility import IMAGES_APART, NO_KEYPOINTS, needs_of

INPUTS = ("a", "b")
ON_THE_RECORD = {"webhook", "metadata", "readings"}  # no worker needs them, so any can run the job


@dataclass(frozen=True)
class StoredRequest:
    payload: bytes
    needs: set[str]
    names: dict[str, str] = field(default_factory=dict)  # of its images, by role
    images: dict[str, bytes] = field(default_factory=dict)  # by name

    @classmethod
    def whole(cls, request: JobRequest) -> "StoredRequest":
        """With its images inside, in base64, which is all that a worker of release 0.1 can read."""
        document = request.model_dump(mode="json", exclude_defaults=True, exclude=ON_THE_RECORD)
        return cls(
            to_json(document), needs_of(document) | ({NO_KEYPOINTS} if request.lacks_keypoints else set())
        )

    @classmethod
    def apart(cls, request: JobRequest, owner: str, previews: Mapping[str, bytes]) -> "StoredRequest":
        contents = {key: side.image for key, side in request.sides.items()}
        contents |= {preview_of(key): content for key, content in previews.items()}
        names = {role: name_for(owner, content) for role, content in contents.items()}
        rest = cls.whole(request.with_images(dict.fromkeys(INPUTS, b"")))
        return cls(
            rest.payload, rest.needs | {IMAGES_APART}, names, {names[role]: contents[role] for role in names}
        )


def name_for(owner: str, image: bytes) -> str:
    """Keys share no images, so that none can learn what another has sent."""
    return f"{owner}:{hashlib.sha256(image).hexdigest()}"


def preview_of(key: str) -> str:
    return f"preview of {key}"


def for_the_overlay(names: Mapping[str, str]) -> dict[str, str]:
    """What a job that has succeeded keeps of its images: for each side the preview, if it has one."""
    return {role: name for role, name in names.items() if preview_of(role) not in names}

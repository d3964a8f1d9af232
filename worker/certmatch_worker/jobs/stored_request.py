"""A request as it is stored: its images apart, as bytes and under their hashes, so that each is kept once."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from certmatch.request import JobRequest

ON_THE_RECORD = {"webhook", "metadata", "readings"}  # no worker needs them


@dataclass(frozen=True)
class StoredRequest:
    payload: bytes
    names: dict[str, str]  # of its images, by role
    images: dict[str, bytes]  # by name

    @classmethod
    def of(cls, request: JobRequest, owner: str, previews: Mapping[str, bytes]) -> "StoredRequest":
        contents = {key: one.image for key, one in request.pictures.items()}
        contents |= {preview_of(key): content for key, content in previews.items()}
        names = {role: name_for(owner, content) for role, content in contents.items()}
        rest = request.with_images(dict.fromkeys(request.pictures, b""))
        payload = rest.model_dump_json(exclude_defaults=True, exclude=ON_THE_RECORD).encode()
        return cls(payload, names, {names[role]: contents[role] for role in names})


def name_for(owner: str, image: bytes) -> str:
    """Keys share no images, so that none can learn what another has sent."""
    return f"{owner}:{hashlib.sha256(image).hexdigest()}"


def preview_of(key: str) -> str:
    return f"preview of {key}"


def for_the_overlay(names: Mapping[str, str]) -> dict[str, str]:
    """What a job that has succeeded keeps of its images: for each side the preview, if it has one."""
    kept = (preview_of(key) if preview_of(key) in names else key for key in "ab")
    return {role: names[role] for role in kept if role in names}

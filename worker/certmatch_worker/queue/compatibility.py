"""What lets this release share a Redis with release 0.1, which refuses or erases fields that it lacks.

A stored request leaves out its defaults, so a new field bothers an old worker only in a job that uses it.
Such a job lists the field among its needs, and waits for a worker that knows it. A record's new fields
are kept a second time, where an old process does not write.

Release 0.1 stops at a record with a new lane, status or format version, or a worker with a new state. None
of those may ever be written under the keys that it reads.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from certmatch.request import JobRequest

Tree = dict[str, Any]
"""Nested fields by name. In a tree of known fields, None stands for a field with all that it holds."""


NO_KEYPOINTS = "no-keypoints"  # the need of a job that leaves out what release 0.1 requires
IMAGES_APART = "images-apart"  # that of one whose images are stored beside its request


def _fields(names: str, **nested: Tree) -> Tree:
    return dict.fromkeys(names.split()) | nested


_FIRST_SIDE = _fields("image keypoints labels box")
FIRST_REQUEST = _fields(
    "model similarity alpha target_radius samples selection_samples seed allow_unmatched",
    noise=_fields("on sigma correlation"),
    a=_FIRST_SIDE,
    b=_FIRST_SIDE,
)
FIRST_RECORD = _fields(
    "format_version owner lane model size idempotency_key fingerprint attempts lease lease_until expires_at",
    job=_fields("id status created_at started_at finished_at result error", progress=_fields("done total")),
)


def beyond(known: Tree, document: Tree) -> Tree:
    """The part of the document that is not among the known fields."""
    found = {}
    for name, value in document.items():
        if name not in known:
            found[name] = value
        elif known[name] and isinstance(value, dict) and (inner := beyond(known[name], value)):
            found[name] = inner
    return found


def merged(document: Tree, additions: Tree) -> Tree:
    """The document, with whatever it lacks of the additions."""
    result = additions | document
    for name in additions.keys() & document.keys():
        if isinstance(document[name], dict) and isinstance(additions[name], dict):
            result[name] = merged(document[name], additions[name])
    return result


def needs_of(request: Tree) -> set[str]:
    """The paths, such as `a.mask`, of a stored request's fields that release 0.1 does not have."""
    return set(_paths(beyond(FIRST_REQUEST, request), FIRST_REQUEST))


def _paths(additions: Tree, known: Tree) -> Iterator[str]:
    for name, value in additions.items():
        yield from (f"{name}.{path}" for path in _paths(value, known[name])) if name in known else [name]


def field_tree(schema: type[BaseModel]) -> Tree:
    kinds = {name: field.annotation for name, field in schema.model_fields.items()}
    return {
        name: field_tree(kind) if isinstance(kind, type) and issubclass(kind, BaseModel) else None
        for name, kind in kinds.items()
    }


NEEDS_MET = needs_of(field_tree(JobRequest)) | {NO_KEYPOINTS, IMAGES_APART}

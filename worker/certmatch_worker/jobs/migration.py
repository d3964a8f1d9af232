"""All that knows how earlier releases stored jobs.

Version 1 (release 0.1) keeps a job's images inside its request, where they are still found. Version 2
(release 0.2) keeps them apart, but its records claim to be version 1 and only add a suffix to `model`. From
version 3 on, the store itself has a version too. Up to version 3, a job's `error` is text, and some fields
have other names.

A record is upgraded as it is read, so that a full disk never keeps a store from opening.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from certmatch.notices import uncoded

VERSION = 4
RENAMED = {
    "first_footing": "first_signature",
    "footing": "signature",
    "lent": "unassigned",
    "loans": "assignments",
    "borrower": "worker",
}


def upgraded_record(stored: Any) -> Any:
    if not (isinstance(stored, dict) and stored.get("format_version") in (1, 3)):
        return stored
    record: dict[str, Any] = _renamed(stored) | {"format_version": VERSION}
    if stored["format_version"] == 1:
        record["model"] = str(stored.get("model")).partition(" [needs ")[0]
    with suppress(AttributeError, KeyError, TypeError):  # what is damaged then fails its validation
        if error := record["job"].get("error"):
            record["job"] = record["job"] | {"error": uncoded(error)}
        if record.get("sharing"):
            sharing = record["sharing"] = _renamed(record["sharing"])
            sharing["assignments"] = [*map(_renamed, sharing["assignments"])]
    return record


def _renamed(fields: dict[str, Any]) -> dict[str, Any]:
    return {RENAMED.get(name, name): value for name, value in fields.items()}


def upgrade_redis(client: Any, rewrite: Callable[[str, Callable[[bytes], bytes]], None]) -> None:
    """Release 0.1 entered no job in the ledger, and erased the fields that it did not know. So release 0.2
    kept those a second time, as `additions`.

    `rewrite` changes a job's record and enters it in the ledger, atomically. So several processes may run
    this at once, and it may be interrupted.
    """
    entered = {name.decode() for name in client.hkeys("certmatch:ledger") if not name.startswith(b"img_")}
    stored, with_additions = (
        {key.decode().rpartition(":")[2] for key in client.scan_iter(f"certmatch:{kind}:*", 1000)}
        for kind in ("job", "additions")
    )
    for job_id in (stored ^ entered) | with_additions:
        rewrite(job_id, partial(_with_additions, client.get(f"certmatch:additions:{job_id}")))
        client.delete(f"certmatch:additions:{job_id}")
    client.delete("certmatch:bytes")


def _with_additions(additions: bytes | None, record: bytes) -> bytes:
    with suppress(ValueError, TypeError):  # a damaged record stays as it is
        return json.dumps(_merged(json.loads(record), json.loads(additions or b"{}"))).encode()
    return record


def _merged(document: dict[str, Any], additions: dict[str, Any]) -> dict[str, Any]:
    """The document, with whatever it lacks of the additions."""
    merged = additions | document
    for name in additions.keys() & document.keys():
        if isinstance(document[name], dict) and isinstance(additions[name], dict):
            merged[name] = _merged(document[name], additions[name])
    return merged

"""Images that a key stores for its jobs to name. A job holds its images itself, so it outlives them here."""

import secrets
import time
from functools import partial

from certmatch.errors import InputError
from certmatch_worker.jobs.quota import Quota
from certmatch_worker.jobs.records import UploadRecord
from certmatch_worker.jobs.store import Store
from certmatch_worker.jobs.stored_request import name_for


class Uploads:
    def __init__(self, store: Store, quota: Quota) -> None:
        self.store, self.quota = store, quota

    def add(self, owner: str, content: bytes, size: tuple[int, int], seconds: float) -> UploadRecord:
        record = UploadRecord(
            id=f"img_{secrets.token_hex(16)}",
            owner=owner,
            image=name_for(owner, content),
            displayed_size=size,
            expires_at=time.time() + seconds,
        )
        self.store.insert_upload(record, content, partial(self.quota.require_bytes, owner))
        return record

    def get(self, owner: str, image_id: str) -> UploadRecord | None:
        """Another key's image looks exactly like one that does not exist."""
        record = self.store.upload(image_id)
        return record if record and record.owner == owner and record.expires_at > time.time() else None

    def read(self, owner: str, image_id: str, field: str) -> tuple[bytes, tuple[int, int]]:
        """Its file, and its size as displayed."""
        if not ((record := self.get(owner, image_id)) and (content := self.store.image(record.image))):
            raise InputError("unknown_image_id", field)
        return content, record.displayed_size

    def remove_expired(self) -> None:
        for image_id in self.store.expired_uploads(time.time()):
            self.store.delete_upload(image_id)

"""An image that is in several of a batch's pairs is stored in the service, and so sent once."""

import hashlib
import threading
from collections import OrderedDict
from dataclasses import dataclass

from certmatch.errors import InputError, Outage, ServiceError
from certmatch.http.calls import LOOK_SECONDS, Call, Exchange, abandon
from certmatch.request import MOST_TEMPLATES

MOST_REMEMBERED, MOST_STORED = 1024, 32 + MOST_TEMPLATES
KEPT_SECONDS = 900  # if the batch dies before it can delete them


@dataclass
class Seen:
    times: int = 0
    image_id: str | None = None
    is_on_its_way: bool = False
    is_refused: bool = False


class RepeatedImages:
    def __init__(self) -> None:
        self._seen: OrderedDict[bytes, Seen] = OrderedDict()  # the latest last
        self._spare_ids: list[str] = []
        self._lock = threading.Lock()

    def note(self, image: bytes, will_repeat: bool = False) -> Seen:
        digest = hashlib.sha256(image).digest()
        seen = self._seen.setdefault(digest, Seen())
        self._seen.move_to_end(digest)
        seen.times += 1 + will_repeat
        # Stored images count against the caller's quota, so those that have fallen out of use must go.
        spare = [one for one in self._seen.values() if one.image_id][:-MOST_STORED]
        if len(self._seen) > MOST_REMEMBERED:
            spare.append(self._seen.popitem(last=False)[1])
        with self._lock:
            for one in spare:
                self._spare_ids += [one.image_id] if one.image_id else []
                one.times, one.image_id = 0, None
        return seen

    def stored_ids(self) -> list[str]:
        return self._spare_ids + [one.image_id for one in self._seen.values() if one.image_id]

    def id_of(self, seen: Seen, image: bytes, call: Call) -> Exchange[str | None]:
        """None if the image should go with its job."""
        with self._lock:
            is_ours = seen.times > 1 and not (seen.image_id or seen.is_on_its_way or seen.is_refused)
            seen.is_on_its_way |= is_ours
        if is_ours:
            try:
                yield from self._store(seen, image, call)
            finally:
                seen.is_on_its_way = False
        while seen.is_on_its_way and call.seconds_left:
            yield LOOK_SECONDS
        return seen.image_id

    def _store(self, seen: Seen, image: bytes, call: Call) -> Exchange[None]:
        with self._lock:
            spare, self._spare_ids = self._spare_ids, []
        yield from abandon(call.connection, [], spare)
        try:
            # Not retried, since the job can bring the image itself.
            once = Call(call.connection, call.seconds_left, retry_seconds=0)
            seen.image_id = yield from once.store_image(image, KEPT_SECONDS)
        except Outage:
            return
        except (InputError, ServiceError):
            seen.is_refused = True  # if the image is at fault, its job will say why

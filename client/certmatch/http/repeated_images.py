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
class ImageUsage:
    times: int = 0
    image_id: str | None = None
    is_on_its_way: bool = False
    is_refused: bool = False


class RepeatedImages:
    def __init__(self) -> None:
        self._usages: OrderedDict[bytes, ImageUsage] = OrderedDict()  # the latest last
        self._spare_ids: list[str] = []
        self._lock = threading.Lock()

    def note(self, image: bytes, will_repeat: bool = False) -> ImageUsage:
        digest = hashlib.sha256(image).digest()
        usage = self._usages.setdefault(digest, ImageUsage())
        self._usages.move_to_end(digest)
        usage.times += 1 + will_repeat
        # Stored images count against the caller's quota, so those that have fallen out of use must go.
        spare = [one for one in self._usages.values() if one.image_id][:-MOST_STORED]
        if len(self._usages) > MOST_REMEMBERED:
            spare.append(self._usages.popitem(last=False)[1])
        with self._lock:
            for one in spare:
                self._spare_ids += [one.image_id] if one.image_id else []
                one.times, one.image_id = 0, None
        return usage

    def stored_ids(self) -> list[str]:
        return self._spare_ids + [one.image_id for one in self._usages.values() if one.image_id]

    def id_of(self, usage: ImageUsage, image: bytes, call: Call) -> Exchange[str | None]:
        """None if the image should go with its job."""
        with self._lock:
            is_ours = usage.times > 1 and not (usage.image_id or usage.is_on_its_way or usage.is_refused)
            usage.is_on_its_way |= is_ours
        if is_ours:
            try:
                yield from self._store(usage, image, call)
            finally:
                usage.is_on_its_way = False
        while usage.is_on_its_way and call.seconds_left:
            yield LOOK_SECONDS
        return usage.image_id

    def _store(self, usage: ImageUsage, image: bytes, call: Call) -> Exchange[None]:
        with self._lock:
            spare, self._spare_ids = self._spare_ids, []
        yield from abandon(call.connection, [], spare)
        try:
            # Not retried, since the job can bring the image itself.
            once = Call(call.connection, call.seconds_left, retry_seconds=0)
            usage.image_id = yield from once.store_image(image, KEPT_SECONDS)
        except Outage:
            return
        except (InputError, ServiceError):
            usage.is_refused = True  # if the image is at fault, its job will say why

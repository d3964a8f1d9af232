"""The pairs that a client has under way at once."""

from certmatch.errors import InputError, Outage
from certmatch.http.calls import Call, Exchange, abandon
from certmatch.http.connection import Connection
from certmatch.http.repeated_images import ImageUsage, RepeatedImages
from certmatch.pairs import Outcome, without_traceback
from certmatch.request import JobRequest, Template
from certmatch.result import Result


class Batch:
    """Its methods are for one thread; the exchanges that `add` gives may run on any."""

    def __init__(self, connection: Connection, concurrency: int, timeout: float | None) -> None:
        self.connection, self.concurrency, self.timeout = connection, concurrency, timeout
        self.calls: dict[int, Call] = {}
        self.outage: Outage | None = None
        self._images, self._added = RepeatedImages(), 0

    @property
    def free_slots(self) -> int:
        return 0 if self.outage else self.concurrency - len(self.calls)

    def add(self, request: JobRequest | Exception) -> Exchange[tuple[int, Outcome]]:
        """Fill all free slots before any call runs, so that an image they share is known to repeat."""
        index, self._added = self._added, self._added + 1
        self.calls[index] = Call(self.connection)
        self.calls[index].fellows = self.calls
        pictures = request.pictures if isinstance(request, JobRequest) else {}
        usages = {
            key: self._images.note(one.image, will_repeat=isinstance(one, Template))
            for key, one in pictures.items()
            if one.image
        }
        return self._outcome(index, request, usages)

    def is_news(self, index: int, outcome: Outcome) -> bool:
        """Takes note of a pair's end. An outage is not that pair's news, but the batch's."""
        del self.calls[index]
        if isinstance(outcome, Outage):
            self.outage = self.outage or outcome
            for call in self.calls.values():
                call.retry_seconds = 0
        return not isinstance(outcome, Outage)

    def close(self) -> Exchange[None]:
        return abandon(self.connection, self.calls.values(), self._images.stored_ids())

    def _outcome(
        self, index: int, request: JobRequest | Exception, usages: dict[str, ImageUsage]
    ) -> Exchange[tuple[int, Outcome]]:
        if isinstance(request, Exception):
            return index, request
        try:
            return index, (yield from self._certify(self.calls[index], request, usages))
        except Exception as error:
            return index, without_traceback(error)

    def _certify(self, call: Call, request: JobRequest, usages: dict[str, ImageUsage]) -> Exchange[Result]:
        call.start_clock(self.timeout)  # not in `add`, after which the source may keep us waiting
        stored = {}
        for key, one in usages.items():
            if image_id := (yield from self._images.id_of(one, request.pictures[key].image, call)):
                stored[key] = image_id
        try:
            return (yield from call.certify(request, stored))
        except InputError as error:
            key = error.field.rpartition(".")[0]
            if error.code != "unknown_image_id" or key not in stored:
                raise
            if usages[key].image_id == stored[key]:  # it has expired, and a later pair stores it again
                usages[key].image_id = None
        return (yield from call.certify(request))

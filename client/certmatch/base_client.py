"""What `Client` and `Local` share: the calls that turn a caller's inputs into results."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, Self

from certmatch.errors import Outage
from certmatch.pairs import Counted, Outcome, PairReader, PairSource, progress_bar, without_traceback
from certmatch.request import JobRequest
from certmatch.result import ModelInfo, Result
from certmatch.sides import ImageSource, KeypointSource, build_request

Outcomes = Generator[tuple[int, Outcome], None, None]


class BaseClient(ABC):
    @abstractmethod
    def run(self, request: JobRequest, timeout: float | None = None) -> Result: ...

    @abstractmethod
    def _run_each(
        self, requests: Iterator[JobRequest | Exception], concurrency: int, timeout: float | None
    ) -> Outcomes: ...

    @abstractmethod
    def models(self) -> list[ModelInfo]: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def certify(
        self,
        image_a: ImageSource,
        keypoints_a: KeypointSource | ImageSource | None = None,
        image_b: ImageSource | None = None,
        keypoints_b: KeypointSource | None = None,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Result:
        """Match and certify. `options` are the request's fields; `a` and `b` take box, labels and object.

        Without `keypoints_b`, a's points are transferred, also from any `templates`: a list of (image,
        keypoints), or of dicts that may add a `box`. `certify(image_a, image_b)` finds its own points.
        After `timeout` seconds the job is canceled, and TimeoutError raised.
        """
        return self.run(build_request(image_a, keypoints_a, image_b, keypoints_b, **options), timeout)

    def certify_many(
        self,
        pairs: Iterable[PairSource],
        concurrency: int = 4,
        progress: bool = True,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> list[Outcome]:
        """In the order given. A pair that fails gives its exception, and does not stop the others. An outage
        does, and stands in the place of every pair that it kept from ending."""
        counted, outcomes = Counted(pairs), {}
        try:
            for index, outcome in self.certify_each(
                counted, concurrency, progress, timeout=timeout, **options
            ):
                outcomes[index] = outcome
        except Outage as outage:
            outcomes = dict.fromkeys(range(counted.total()), without_traceback(outage)) | outcomes
        return [outcomes[index] for index in range(len(outcomes))]

    def certify_each(
        self,
        pairs: Iterable[PairSource],
        concurrency: int = 4,
        progress: bool = True,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Outcomes:
        """Each pair's index with its result or its exception, as they end. `timeout` is for each pair.

        Only `concurrency` pairs are read ahead. An outage is raised, and closing it cancels the open jobs.
        """
        with (
            progress_bar(pairs, concurrency, progress) as bar,
            closing(
                self._run_each(map(PairReader(options).request, pairs), concurrency, timeout)
            ) as outcomes,
        ):
            for ended in outcomes:
                bar.update()
                yield ended

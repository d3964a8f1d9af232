"""What `Client` and `Local` share: the calls that turn a caller's inputs into results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, Self, TypeVar

from tqdm import tqdm

from certmatch.request import JobRequest
from certmatch.result import ModelInfo, Result
from certmatch.sides import ImageSource, KeypointSource, build_request

Item = TypeVar("Item")
PairSource = (
    tuple[ImageSource, KeypointSource | None, ImageSource, KeypointSource | None]
    | tuple[ImageSource, KeypointSource, ImageSource]
    | tuple[ImageSource, ImageSource]
)


class Door(ABC):
    @abstractmethod
    def run(self, request: JobRequest) -> Result: ...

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
        **options: Any,
    ) -> Result:
        """Match and certify. `options` are the request's fields; `a` and `b` take box, labels and object.

        Without `keypoints_b`, a's points are carried over. `certify(image_a, image_b)` finds its own points.
        """
        return self.run(build_request(image_a, keypoints_a, image_b, keypoints_b, **options))

    def certify_many(
        self, pairs: Iterable[PairSource], concurrency: int = 4, progress: bool = True, **options: Any
    ) -> list[Result | Exception]:
        """In the order given. A pair that fails gives its exception, and does not stop the others."""
        outcomes = dict(
            run_concurrently(lambda pair: self.certify(*pair, **options), list(pairs), concurrency, progress)
        )
        return [outcomes[index] for index in range(len(outcomes))]


def run_concurrently(
    work: Callable[[Item], Result], items: Sequence[Item], concurrency: int, progress: bool = True
) -> Iterator[tuple[int, Result | Exception]]:
    """Each item's index with its result or its exception, as they finish."""
    pool = ThreadPoolExecutor(concurrency)
    try:
        futures = {pool.submit(work, item): index for index, item in enumerate(items)}
        for future in tqdm(
            as_completed(futures), total=len(items), unit="pair", disable=None if progress else True
        ):
            error = future.exception()
            yield futures.pop(future), error if isinstance(error, Exception) else future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

"""Many pairs: how a caller gives them, and what comes back for each."""

import traceback
from collections.abc import Iterable, Iterator, Mapping
from operator import length_hint
from typing import Any

from tqdm import tqdm

from certmatch.errors import InputError, ServiceError, invalid
from certmatch.request import JobRequest
from certmatch.result import Result
from certmatch.sides import ImageSource, KeypointSource, RequestBuilder

PairSource = (
    tuple[ImageSource, KeypointSource | None, ImageSource, KeypointSource | None]
    | tuple[ImageSource, KeypointSource, ImageSource]
    | tuple[ImageSource, ImageSource]
    | Mapping[str, Any]
)
"""`certify`'s inputs in order, or all its arguments by name."""
Outcome = Result | Exception


class PairReader:
    """`options` hold for every pair that does not give its own."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options, self._builder = options, RequestBuilder()

    def request(self, pair: PairSource) -> JobRequest | Exception:
        try:
            if isinstance(pair, Mapping):
                if "image_a" not in pair:
                    raise InputError("missing_field", "a.image", hint="a dict needs image_a and image_b")
                return self._builder.build(**overlaid(self._options, pair))
            if isinstance(pair, str | bytes) or not 2 <= length_hint(pair, 0) <= 4:
                raise invalid("pairs", "a pair is a tuple of two to four inputs, or a dict of arguments")
            return self._builder.build(*pair, **self._options)
        except Exception as error:
            return without_traceback(error)


class Counted:
    """Pairs that can say, after a batch has stopped, how many there were."""

    def __init__(self, pairs: Iterable[PairSource]) -> None:
        self._pairs, self._hint, self._taken = iter(pairs), length_hint(pairs), 0

    def __iter__(self) -> Iterator[PairSource]:
        for pair in self._pairs:
            self._taken += 1
            yield pair

    def __length_hint__(self) -> int:
        return self._hint

    def total(self) -> int:
        return self._taken + sum(1 for _ in self._pairs)


def overlaid(options: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Within `a`, `b`, `noise` and `metadata` too, `own` replaces only the fields that it has."""
    both = [name for name in own if isinstance(own[name], Mapping) and isinstance(options.get(name), Mapping)]
    return {**options, **own} | {name: {**options[name], **own[name]} for name in both}


def without_traceback(error: Exception) -> Exception:
    """Without its frames and causes, which hold the pair's images."""
    if not isinstance(error, InputError | ServiceError | OSError):
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


def progress_bar(pairs: object, concurrency: int, is_wanted: bool) -> tqdm:
    if concurrency < 1:
        raise invalid("concurrency", "it must be at least 1")
    return tqdm(total=length_hint(pairs) or None, unit="pair", disable=None if is_wanted else True)

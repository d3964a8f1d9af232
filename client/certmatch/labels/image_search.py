"""Which image a label file means by a name. Two folders often hold different photos of one name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from certmatch.labels.model import Image
from certmatch.labels.names import folded, path_parts


class ImageSearch:
    """Among the images at hand. It looks at no disk, so the service can use it."""

    advice = "keep only one of them"

    def __init__(self, at_hand: Iterable[Image] = (), by_content_only: Iterable[Image] = ()) -> None:
        self._by_ending = defaultdict[str, list[Image]](list)
        self._by_content = {one.sha256: one for one in by_content_only}
        for one in at_hand:
            self._by_content[one.sha256] = one
            for ending in endings(one.name):
                self._by_ending[ending].append(one)

    def find(self, stated: Image) -> Image:
        """Without a `location` if it is not found. Our own files state a `sha256`, and then that decides."""
        for found in filter(None, self.candidates(stated)):
            found = [one for one in found if stated.sha256 in (None, one.sha256)]
            found = [one for one in found if one.name == stated.name] or found
            if len({one.sha256 or one.location for one in found}) > 1:
                raise ValueError(f"{stated.name!r} fits several images; {self.advice}")
            if found:
                return _located(stated, found[0])
        renamed = stated.sha256 and self._by_content.get(stated.sha256)
        return _located(stated, renamed) if renamed else stated

    def namesake(self, stated: Image) -> Image | None:
        """Another picture that has taken its name."""
        return next((found[0] for found in self.candidates(stated) if found), None)

    def only(self, stated: Image) -> Image | None:
        """The one of its name, if there is just one."""
        found = next(filter(None, self.candidates(stated)), [])
        found = [one for one in found if not one.is_aside]
        return found[0] if len(found) == 1 else None

    def candidates(self, stated: Image) -> Iterator[list[Image]]:
        """The likeliest first."""
        for ending in endings(stated.name):
            found = self._by_ending[ending]
            yield [one for one in found if folded(one.name) == ending] or found


def endings(name: str) -> list[str]:
    """Of a path, from the whole of it to the file's own name."""
    parts = path_parts(folded(name))
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _located(stated: Image, found: Image) -> Image:
    """The file's own name for it stays, if that ends as the image's does."""
    is_right = path_parts(stated.name)[-1] == found.name.rpartition("/")[2]
    name = stated.name if is_right else found.name
    return replace(
        stated, name=name, size=found.size or stated.size, sha256=found.sha256, location=found.location
    )

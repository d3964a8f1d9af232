"""A reason that a program can read: a code, its facts, and a message made from them."""

from collections.abc import Iterator, Mapping, Sequence
from string import Formatter
from typing import Any

from pydantic import BaseModel, ConfigDict

from certmatch.messages import MESSAGES

LISTED, LONGEST_FACT = 8, 2000
TIME_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


class Notice(BaseModel):
    """Any further fields are its facts. `retry_with` is a JSON merge patch that mends the request."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    code: str
    """It names the cause, and never changes its meaning."""
    field: str | None = None
    """The part of the request that it is about, as in `a.keypoints.3`."""
    message: str
    """For a person. Its wording may change."""

    def __str__(self) -> str:
        return self.message

    @property
    def facts(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def with_facts(self, **facts: Any) -> "Notice":
        return notice(self.code, self.field, **self.facts | facts)

    def without_advice(self) -> str:
        return next(_parts(self.code, self.field, self.facts))


def notice(code: str, field: str | None = None, /, **facts: Any) -> Notice:
    """A fact that is None is left out."""
    facts = {name: _plain(value) for name, value in facts.items() if value is not None}
    return Notice(code=code, field=_plain(field), message="".join(_parts(code, field, facts)), **facts)


def uncoded(message: str) -> Notice:
    return Notice(code="uncoded", message=message)


def facts_in(template: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(template) if name and name != "side"]


def side_of(field: str) -> str:
    key, _, rest = field.partition(".")
    return f"Template {rest.partition('.')[0]}" if key == "templates" else f"Image {key}"


def listing(items: Sequence[object]) -> str:
    more = f" and {len(items) - LISTED} more" if len(items) > LISTED else ""
    return ", ".join(map(str, items[:LISTED])) + more


def _parts(code: str, field: str | None, facts: Mapping[str, Any]) -> Iterator[str]:
    for index, part in enumerate(MESSAGES[code].split("|")):
        if not index or all(facts.get(name, []) != [] for name in facts_in(part)):
            yield _Words().format(part, side=side_of(field or ""), **facts)


def _plain(value: Any) -> Any:
    """As JSON holds it. Text may be a caller's own, and so be huge or hold half an emoji."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str | BaseException):
        return str(value)[:LONGEST_FACT].encode(errors="replace").decode()
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


class _Words(Formatter):
    def format_field(self, value: Any, spec: str) -> str:
        match spec, value:
            case "bytes", _:
                return f"{value / 2**20:.3g} MB" if value >= 2**20 else f"{value / 2**10:.4g} KB"
            case "pixels", _:
                return f"{value / 1e6:g} megapixels"
            case "size", (width, height):
                return f"{width} x {height}"
            case "time", _:
                unit, length = next((one for one in TIME_UNITS if value >= 2 * one[1]), ("seconds", 1))
                return f"{value / length:.0f} {unit}" if value >= 2 else f"{value:.2g} seconds"
            case _, [int(), *_]:
                return listing(value)
            case _, list():
                return ", ".join(value)
            case _, dict():
                return " and ".join(_changes(value))
        return format(value, spec)


def _changes(patch: Mapping[str, Any], within: str = "") -> Iterator[str]:
    for key, value in patch.items():
        if isinstance(value, dict):
            yield from _changes(value, f"{within}{key}.")
        else:
            name = f"`{within}{key}`"
            yield (
                f"leave out {name}"
                if value is None
                else f"set {name} to {'true' if value is True else value}"
            )

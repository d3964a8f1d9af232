"""Writes codes.md from the code: `make docs`."""

from pathlib import Path
from string import Formatter

from certmatch.messages import BY_PLACE
from certmatch.notices import facts_in

PAGE = Path(__file__).with_name("codes.md")
HEAD = """# Codes

`make docs` writes this page. [Notices](api.md#notices) says where each code appears. Facts are in italics,
and those in brackets may be absent. A number is an HTTP status.

| code | where | says |
| --- | --- | --- |
"""


def row(code: str, place: str, message: str) -> str:
    cause = message.partition("|")[0]
    parts = Formatter().parse(cause.removeprefix("{side}: "))
    says = "".join(text + (f"*{name}*" if name else "") for text, name, _, _ in parts)
    says = says.replace("`*", "*").replace("*`", "*")
    more = dict.fromkeys(f"*{name}*" for name in facts_in(message) if name not in facts_in(cause))
    return f"| `{code}` | {place} | {says}" + f" ({', '.join(more)})" * bool(more) + " |\n"


def page() -> str:
    return HEAD + "".join(row(code, place, one[code]) for place, one in BY_PLACE.items() for code in one)


if __name__ == "__main__":
    PAGE.write_text(page())

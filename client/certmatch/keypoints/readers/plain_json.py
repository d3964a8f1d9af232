"""JSON of no particular tool: lists of points, named points, records and columns, as pandas writes too."""

from dataclasses import replace
from typing import Any

from certmatch.images import PICTURE_NAME
from certmatch.keypoints.axis_headings import plainly_named
from certmatch.keypoints.bare_numbers import from_rows
from certmatch.keypoints.cells import Row, as_number, check_cells
from certmatch.keypoints.columns import objects_of
from certmatch.keypoints.headings import (
    columns_of,
    heading_of,
    is_no_point,
    names_both_axes,
)
from certmatch.keypoints.json_fields import described
from certmatch.keypoints.objects import (
    UNDETECTED,
    Keypoints,
    Objects,
    check_count,
    numbered,
    shortened,
)
from certmatch.keypoints.source import Source
from certmatch.keypoints.table import Table

Entry = dict[str, Any]
DEEPEST, MOST_NESTED = 12, 200_000
LISTS = ("keypoints", "points", "landmarks", "kpts", "pts", "xy", "coords", "coordinates", "data")
BATCHES = ("predictions", "detections", "instances", "poses", "objects", "frames")
PLACES = ("position", "point", "pt", "xy", "location", "coords", "coordinates")


def read_json(source: Source) -> Objects | None:
    return objects_in(source.document, source.is_stated) if source.is_json else None


def objects_in(node: Any, is_stated: bool) -> Objects:
    _check_nesting(node)
    return numbered(_objects(node, is_stated))


def _check_nesting(node: Any) -> None:
    """Each level would go over all objects below it once more."""
    level, count = [node], 0
    for _ in range(DEEPEST):
        inner = (one.values() if isinstance(one, dict) else one for one in level)
        level = [item for items in inner for item in items if isinstance(item, (list, dict))]
        if (count := count + len(level)) > MOST_NESTED:
            raise ValueError(
                f"the file is over the limit of {MOST_NESTED} lists and objects; keep fewer frames"
            )
    if level:
        raise ValueError(f"the JSON is nested deeper than the limit of {DEEPEST}")


def _objects(node: Any, is_stated: bool) -> list[Keypoints]:
    if isinstance(node, list):
        return _listed(node, is_stated)
    if not isinstance(node, dict):
        raise ValueError(f"{shortened(node)!r} stands where a list of points should")
    if {"columns", "data"} <= node.keys():
        return _tabled(
            [dict(zip(map(str, node["columns"]), row, strict=True)) for row in node["data"]], is_stated
        )
    if key := _list_in(node):
        return _wrapped(node, key, is_stated)
    axes = [name for name, value in node.items() if isinstance(value, list | dict) and not _is_record(value)]
    if any(heading_of(name).words in ("x", "y", "xs", "ys") for name in axes) or names_both_axes(axes):
        return _wrapped(node, None, is_stated)
    if node and all(_is_nested(value) for value in node.values()):
        return [
            replace(
                one, name=shortened(name), image_name=name if PICTURE_NAME.search(name) else one.image_name
            )
            for name, value in node.items()
            for one in _objects(value, is_stated)
        ]
    return _named(node, is_stated)


def _list_in(entry: Entry) -> str | None:
    names = {name.lower(): name for name, value in entry.items() if isinstance(value, list | dict)}
    return next((names[name] for name in (*LISTS, *BATCHES) if name in names), None)


def _is_record(node: Any) -> bool:
    """One point. An x and a y beside a list of points are their object's."""
    if not isinstance(node, dict) or _is_nested(node.get("keypoints")) or _is_nested(node.get("landmarks")):
        return False
    return names_both_axes([name for name, one in _flat(node).items() if not isinstance(one, list | dict)])


def _is_nested(node: Any) -> bool:
    """Whether it holds points, and is not one."""
    if isinstance(node, dict):
        return not _is_record(node) and any(isinstance(one, list | dict) for one in node.values())
    return isinstance(node, list) and any(isinstance(one, list | dict) for one in node)


def _flat(record: Entry) -> Entry:
    """With the x and y of a field such as `position` beside the others."""
    for name in PLACES:
        if isinstance(place := record.get(name), list) and len(place) == 2:
            place = dict(zip("xy", place, strict=True))
        if isinstance(place, dict):
            return {key: value for key, value in record.items() if key != name} | place
    return record


def _listed(items: list[Any], is_stated: bool) -> list[Keypoints]:
    present = [item for item in items if item is not None]
    if present and all(map(_is_nested, present)):
        if all(isinstance(item, list) and len(item) == 1 and not _is_nested(item[0]) for item in present):
            return _listed([item and item[0] for item in items], is_stated)  # OpenCV's (n, 1, 2)
        objects = [one for item in present for one in _objects(item, is_stated)]
        return [*map(_of_a_batch, objects)] if isinstance(present[0], list) else objects
    if any(isinstance(item, dict) for item in present):
        return _tabled([_record(index, item) for index, item in enumerate(items)], is_stated)
    check_count(len(items))
    if present and all(map(_is_labelled, present)):
        return _tabled(
            [dict(zip(("label", "x", "y"), item or (), strict=False)) for item in items], is_stated
        )
    for index, item in enumerate(items):
        _record(index, item)
    return [from_rows(items, is_stated)]


def _is_labelled(item: Any) -> bool:
    return (
        isinstance(item, list) and len(item) == 3 and isinstance(item[0], str) and as_number(item[0]) is None
    )


def _of_a_batch(found: Keypoints) -> Keypoints:
    """A list of lists of points is a detector's array, saved as JSON."""
    origins = [index for index, one in enumerate(found.points) if one == (0, 0)]
    return replace(found, is_predicted=True).without(origins, UNDETECTED)


def _record(name: int | str, item: Any) -> Entry:
    if item is None or isinstance(item, dict):
        return _flat(item or {})
    if not (isinstance(item, list) and len(item) in (2, 3)) or _is_nested(item):
        raise ValueError(f"point {shortened(name)} is not [x, y], [x, y, score] or null: {str(item)[:60]}")
    return dict(zip(("x", "y", "visibility"), item, strict=False))


def _tabled(records: list[Entry], is_stated: bool) -> list[Keypoints]:
    check_count(len(records))
    header = {name.lower(): name for record in records for name in record}
    check_cells(len(header) * len(records))
    rows = []
    for index, record in enumerate(records):
        cells = {name.lower(): value for name, value in record.items()}
        rows.append(Row(index, [_cell(cells.get(name)) for name in header], "point"))
    names, notes = plainly_named(list(header.values()))
    found = objects_of(Table(names, rows, is_stated), notes=notes).values()
    return [one if any(one.labels or ()) else replace(one, labels=None) for one in found]


def _cell(value: Any) -> str:
    return "" if value is None else "a list" if isinstance(value, list | dict) else str(value)


def _named(entry: Entry, is_stated: bool) -> list[Keypoints]:
    """Each name is a point's, but for those that say something of all points."""
    about = {name: value for name, value in entry.items() if _is_about_all(name, value)}
    named = {name: value for name, value in entry.items() if name not in about}
    if not any(isinstance(value, list) or _is_record(value) for value in named.values()):
        raise ValueError("this JSON holds no list of [x, y], and is in none of the tools' formats")
    if unknown := next(
        (name for name, value in named.items() if isinstance(value, list) and _is_nested(value)), None
    ):
        raise ValueError(
            f"the JSON's format is unknown; if {shortened(unknown)!r} lists the points, name it `keypoints`"
        )
    records = [_record(name, value) for name, value in named.items()]
    if any(isinstance(value, dict) for value in named.values()):
        labelled = [
            record if name.isdigit() and columns_of("label", list(record)) else record | {"label": name}
            for name, record in zip(named, records, strict=True)
        ]
        return described(_tabled(labelled, is_stated), about)
    return described([from_rows(list(named.values()), is_stated, labels=list(named))], about)


def _is_about_all(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return not _is_record(value) or is_no_point(name, list(value.values()))
    if isinstance(value, list) and heading_of(name).role in ("shown", "score", "hidden") and len(name) > 4:
        raise ValueError(f"{shortened(name)!r} stands among the points; give each point its own flag")
    return is_no_point(name, value) if isinstance(value, list) else value is not None


def _wrapped(entry: Entry, key: str | None, is_stated: bool) -> list[Keypoints]:
    """The points are under `key`, or else in columns. Other lists of their length are columns too."""
    axes = [
        one
        for name, one in entry.items()
        if isinstance(one, list | dict) and heading_of(name).role in ("x", "y")
    ]
    listed = entry[key] if key else axes[0]
    own = {"labels", "box"} if key else {"box"}
    columns = {
        name: value
        for name, value in entry.items()
        if name != key and name not in own and _is_column(name, value, listed)
    }
    about = {name: value for name, value in entry.items() if name != key and name not in columns}
    if isinstance(listed, dict) and key and isinstance(about.get("box"), list):
        about["bbox"] = about.pop("box")  # MTCNN's ends in a width and a height, so it is left out
    if key and not columns:
        return described(_objects(listed, is_stated), about)
    places = list(listed) if isinstance(listed, dict) else range(len(listed))
    check_cells(len(places) * len(columns))
    records = [{name: value[place] for name, value in columns.items()} for place in places]
    if key:
        if isinstance(listed, list) and any(map(_is_nested, listed)):  # a batch, with its columns in step
            items = [{key: listed[place]} | record for place, record in zip(places, records, strict=True)]
            return described([one for item in items for one in _objects(item, is_stated)], about)
        if not any(isinstance(listed[place], dict) for place in places):
            _listed([listed[place] for place in places], is_stated)  # which refuses an unknown third number
        records = [_record(place, listed[place]) | one for place, one in zip(places, records, strict=True)]
    if isinstance(listed, dict) and not all(map(str.isdigit, listed)):
        records = [{"label": place} | record for place, record in zip(places, records, strict=True)]
    return described(_tabled(records, is_stated), about)


def _is_column(name: str, value: Any, listed: Any) -> bool:
    heading = heading_of(name)
    if not isinstance(value, list | dict) or is_no_point(name):
        return False
    fits = type(value) is type(listed) and len(value) == len(listed)
    if not fits and value and heading.role in ("x", "y", "shown", "score", "hidden"):
        raise ValueError(f"{shortened(name)!r} does not hold one entry for each of the {len(listed)} points")
    return fits and (heading.role is not None or not _is_nested(value))

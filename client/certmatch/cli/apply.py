import json
import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from certmatch.carrying.images import CarriedImage
from certmatch.carrying.mapping import Mapping, Size
from certmatch.carrying.points import WRITERS, CarriedPoints
from certmatch.carrying.shapes import carried_geojson, carried_labelme, is_geojson
from certmatch.cli.jobs import say
from certmatch.cli.verdicts import exit_code
from certmatch.images import PICTURE_NAME, displayed_size
from certmatch.keypoints import as_input_errors, read_objects
from certmatch.keypoints.cells import without_limits
from certmatch.keypoints.choosing import choose, on_offer
from certmatch.keypoints.placing import placed
from certmatch.keypoints.readers.labelling_tools import is_labelme
from certmatch.keypoints.source import Source
from certmatch.outputs import check_writable, replacing
from certmatch.request import first_input_error
from certmatch.result import Result
from certmatch.tiffs import TIFF_STARTS

MappingFor = Callable[[Size | None], Mapping]
"""From the size of the source, where its file states one."""


@without_limits()
def run(arguments: Namespace) -> int:
    check_writable(arguments.out, filter(None, [arguments.result, arguments.file, arguments.like]))
    result, content = _read_result(arguments.result), arguments.file.read_bytes()
    whole = Mapping.of(result, arguments.inverse).scaled(arguments.scale)
    target = arguments.like.read_bytes() if arguments.like else None

    def mapping_for(size: Size | None) -> Mapping:
        mapping = whole.from_size(size) if size else whole
        return mapping.to_size(displayed_size(target, "--like")) if target else mapping

    ending = arguments.out.suffix.lower()
    if content.startswith(TIFF_STARTS) or PICTURE_NAME.search(arguments.file.name):
        if arguments.scale != 1:
            raise ValueError("--scale is for points and polygons; an image's own size tells its scale")
        image = CarriedImage.read(content, arguments.out, arguments.labels, str(arguments.file))
        say(*image.write(mapping_for(image.size), target))
    elif (
        ending in (".json", ".geojson")
        and (shapes := _carried_shapes(arguments, content, mapping_for)) is not None
    ):
        with replacing(arguments.out) as file:
            json.dump(shapes, file)
    elif ending in WRITERS:
        WRITERS[ending](arguments.out, _carried_points(arguments, content, mapping_for))
    else:
        raise ValueError(
            f"{arguments.out} must end in {', '.join(WRITERS)} for points, or .geojson for GeoJSON"
        )
    if code := exit_code(result):
        say(f"{arguments.out} was written, but its transform is not trusted.")
    return code


def _read_result(path: Path) -> Result:
    """Or the job that holds it."""
    try:
        document = json.loads(path.read_bytes())
        return Result.model_validate(document if "provenance" in document else document["result"])
    except ValidationError as error:
        raise ValueError(f"{path} holds no result: {first_input_error(error, 'result')}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ValueError(f"{path} is not a result; save one with `certmatch register --json`") from None


def _carried_shapes(arguments: Namespace, content: bytes, mapping_for: MappingFor) -> Any:
    """None for any other file than GeoJSON or LabelMe's."""
    with as_input_errors(str(arguments.file)):
        document: Any = None if b"\0" in content[:100] else Source(content).document
        if is_geojson(document):
            return carried_geojson(document, mapping_for(None))
        if not is_labelme(document):
            return None
        out, size = arguments.out, (document.get("imageWidth"), document.get("imageHeight"))
        image_path = os.path.relpath(arguments.like, out.parent) if arguments.like else f"{out.stem}.png"
        return carried_labelme(document, mapping_for(size if all(size) else None), image_path)


def _carried_points(
    arguments: Namespace, content: bytes, mapping_for: MappingFor
) -> dict[int, CarriedPoints]:
    field, name = str(arguments.file), arguments.image_name
    objects = read_objects(content, field, arguments.format)
    chosen = dict(on_offer(objects, name, None))
    if arguments.object is not None or len({one.image_name for one in chosen.values()}) != 1:
        chosen = {arguments.object: choose(objects, arguments.object, field, name)}
    carried = {}
    for number, one in chosen.items():
        mapping = mapping_for(one.image_size if one.is_width_first and one.frame else None)
        found = placed(one, mapping.source, arguments.frame, field)
        say(*found.notes, *(notice.message for notice in found.warnings))
        carried[number] = CarriedPoints.of(found, mapping)
    return carried

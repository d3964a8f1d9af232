from argparse import Namespace

from certmatch.carrying.images import CarriedImage
from certmatch.carrying.mapping import Mapping
from certmatch.carrying.raster_files import FIELD_ENDINGS, format_of, write_field, write_picture
from certmatch.carrying.resampling import displacements
from certmatch.carrying.views import blend, checkerboard, warped
from certmatch.cli.certify import about_the_transform, model_and_warnings
from certmatch.cli.jobs import open_client, options_from, printable, say
from certmatch.cli.verdicts import exit_code
from certmatch.outputs import check_writable
from certmatch.result import Result
from certmatch.sides import build_request


def run(arguments: Namespace) -> int:
    inputs = arguments.image_a, arguments.points_a, arguments.image_b, arguments.points_b
    request = build_request(*inputs, **options_from(arguments), samples=0)
    views = {
        path: one for path, one in ((arguments.blend, blend), (arguments.checkerboard, checkerboard)) if path
    }
    outputs = [
        one for one in (arguments.out, arguments.blend, arguments.checkerboard, arguments.field) if one
    ]
    for index, path in enumerate(outputs):
        check_writable(path, [*filter(None, inputs), *outputs[:index]])
    for path in views:
        format_of(path)
    if arguments.field and arguments.field.suffix.lower() not in FIELD_ENDINGS:
        raise ValueError(f"{arguments.field} must end in .npy, .mha or .tif")
    # With a channel, the request holds no more than that, so the files are read again.
    whole = arguments.out and CarriedImage.read(
        inputs[0].read_bytes(), arguments.out, arguments.labels, "a.image"
    )
    with open_client(arguments.url) as client:
        result = client.run(request)
    print(result.model_dump_json(indent=2) if arguments.json else _as_text(result))
    if result.transform:
        if whole:
            say(*whole.write(Mapping.of(result), arguments.image_b.read_bytes()))
        if arguments.field:
            write_field(arguments.field, displacements(Mapping.of(result)))
        laid = warped(request.a.image, result) if views else None
        for path, view in views.items():
            assert laid
            write_picture(path, view(laid, request.b.image))
    return exit_code(result)


def _as_text(result: Result) -> str:
    """Without the advice to ask for no transform, which this command cannot follow."""
    for index, one in enumerate(result.notices):
        if one.code in ("no_warp", "scene_unconfirmed"):
            result.notices[index] = one.with_facts(retry_with=None)
    return "\n".join(
        [*about_the_transform(result), printable(result.summary or ""), *model_and_warnings(result)]
    )

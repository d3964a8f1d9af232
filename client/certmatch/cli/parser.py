"""The commands and flags that come with the client alone."""

from argparse import ArgumentParser, BooleanOptionalAction
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from certmatch.cli.flags import AddCommand, positive
from certmatch.frames import WORDS

TRANSFORMS = ["homography", "affine", "similarity", "deformable"]
EXIT_CODES = (
    "Exit codes: 0 certified (or matched, with --samples 0), 3 nothing trusted, abstained or short of "
    "--target-radius, 1 error, 2 bad usage. With --max-error: 3 also unless every match is proved. "
    "With --transform: 0 if it is trusted, and 3 if not."
)


class IntermixedParser(ArgumentParser):
    """Flags may stand between the files, though some of those are optional."""

    _is_parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._is_parsing:
            return super().parse_known_args(args, namespace)
        self._is_parsing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._is_parsing = False


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "certmatch", description="Match keypoints between two images, and certify the match."
    )
    commands = parser.add_subparsers(dest="command", required=True, parser_class=IntermixedParser)

    def command(name: str, summary: str, epilog: str | None = None, *, package: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        added.set_defaults(package=package)
        return added

    for add in (_certify, _batch, _transfer, _register, _apply, _verify):
        add(partial(command, package="certmatch.cli"))
    for installed in entry_points(group="certmatch.commands"):  # the service's package adds its own
        installed.load()(partial(command, package=installed.module.rpartition(".")[0]))
    return parser


def _certify(command: AddCommand) -> None:
    certify = command(
        "certify", "Certify one pair, with keypoints on both images, on the first, or on neither.", EXIT_CODES
    )
    certify.add_argument("image_a", type=Path)
    certify.add_argument("keypoints_a", type=Path, help="or image_b, to have points found in both images")
    certify.add_argument("image_b", type=Path, nargs="?")
    certify.add_argument("keypoints_b", type=Path, nargs="?", help="leave it out to transfer a's points")
    for side in "ab":
        _box_flag(certify, f"-{side}")
        _object_flags(certify, f"-{side}")
        _channel_flag(certify, side)
    _matches_flag(certify)
    certify.add_argument("--json", action="store_true", help="print the whole result as JSON")
    certify.add_argument("--plot", type=Path, metavar="PNG", help="write the overlay")
    _job_flags(certify)


def _batch(command: AddCommand) -> None:
    batch = command("batch", "Certify many pairs into a JSON Lines file; run it again to resume.", EXIT_CODES)
    batch.add_argument(
        "pairs",
        type=Path,
        help="CSV: image_a, keypoints_a, image_b, keypoints_b, relative to it; also box_a, sigma, ...",
    )
    batch.add_argument("--out", type=Path, required=True)
    batch.add_argument("--matches", type=Path, metavar="CSV", help="also write one flat row for each match")
    _concurrency_flag(batch)
    _job_flags(batch)


def _transfer(command: AddCommand) -> None:
    transfer = command(
        "transfer",
        "Transfer labelled points to many images, from one template or several.",
        "Exit codes: 0 done, 3 nothing could be transferred onto some image, 1 an error on any, 2 bad usage.",
    )
    transfer.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="a labelled image and its keypoint file, which --templates can replace; then images, folders, "
        "or COCO files with boxes",
    )
    transfer.add_argument(
        "--templates",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="a keypoint file, each of whose objects is a template; it may be repeated",
    )
    transfer.add_argument("--out", type=Path, required=True, help="COCO keypoints (.json), .csv or .tps")
    transfer.add_argument(
        "--out-format", choices=["coco", "csv", "tps", "deeplabcut"], help="default: by the name of --out"
    )
    transfer.add_argument(
        "--accept",
        action="append",
        default=[],
        metavar="IMAGE",
        help="you have checked this image, so its estimates become your labels; it may be repeated",
    )
    transfer.set_defaults(usage_error=transfer.error)
    _box_flag(transfer)
    _object_flags(transfer)
    transfer.add_argument(
        "--category", help="only a COCO file's boxes of this kind (default: the template's, if it has any)"
    )
    transfer.add_argument(
        "--image-folder", type=Path, help="of a COCO file's images (default: the file's own)"
    )
    _concurrency_flag(transfer)
    _model_flags(transfer)


def _register(command: AddCommand) -> None:
    register = command(
        "register",
        "Find the transform from one image to another, judge it, and warp the first.",
        "Exit codes: 0 trusted, 3 not trusted or none found, 1 error, 2 bad usage.",
    )
    register.add_argument("image_a", type=Path, help="the image to move")
    register.add_argument("image_b", type=Path, help="the one that stays")
    register.add_argument("--transform", choices=TRANSFORMS, default="homography")
    register.add_argument("--out", type=Path, metavar="IMAGE", help="write all of a in b's frame")
    _labels_flag(register)
    register.add_argument(
        "--field", type=Path, metavar="FILE", help="write the displacement: .npy, .mha or .tif"
    )
    for name in ("blend", "checkerboard"):
        register.add_argument(
            f"--{name}", type=Path, metavar="IMAGE", help=f"write a {name} of the two, to look at"
        )
    for side in "ab":
        register.add_argument(f"--points-{side}", type=Path, metavar="FILE", help="fit to your own keypoints")
        _box_flag(register, f"-{side}")
        _object_flags(register, f"-{side}")
        _channel_flag(register, side)
    _matches_flag(register)
    register.add_argument("--json", action="store_true", help="print the whole result as JSON")
    _model_flags(register)
    _error_flags(register)


def _apply(command: AddCommand) -> None:
    apply = command(
        "apply",
        "Carry an image, a label image, points or polygons from a to b, by a saved result's transform.",
        "Exit codes: 0 done, 3 done by a transform that is not trusted, 1 error, 2 bad usage.",
    )
    apply.add_argument("result", type=Path, help="as `register --json` prints it, or a job")
    apply.add_argument("file", type=Path, help="an image, a keypoint file, GeoJSON or LabelMe")
    apply.add_argument("--out", type=Path, required=True)
    apply.add_argument("--inverse", action="store_true", help="from b to a")
    apply.add_argument(
        "--like", type=Path, metavar="IMAGE", help="the target, whose size and georeference the output takes"
    )
    apply.add_argument(
        "--scale", type=_factor, default=1, help="points and polygons are on a copy so many times as large"
    )
    _labels_flag(apply)
    _object_flags(apply)


def _factor(text: str) -> float:
    if not 0 < (factor := float(text)) < 1e6:
        raise ValueError
    return factor


def _verify(command: AddCommand) -> None:
    verify = command(
        "verify",
        "Recompute a result's bounds and radii from its counts.",
        "Exit code 1 if anything does not agree.",
    )
    verify.add_argument("result", type=Path, help="a result or a job as JSON, or a batch's file")
    verify.add_argument(
        "files", type=Path, nargs="*", help="certify's two to four inputs, to check their hashes"
    )
    for side in "ab":
        _object_flags(verify, f"-{side}")
        _channel_flag(verify, side)


def _channel_flag(parser: ArgumentParser, side: str) -> None:
    parser.add_argument(
        f"--channel-{side}", type=int, metavar="N", help="look at this channel or band, from 0"
    )


def _matches_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--matches", dest="own_matches", type=Path, metavar="FILE", help="judge your own pairs of indices"
    )


def _labels_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        action=BooleanOptionalAction,
        help="a label image is never blended (default: by its content)",
    )


def _box_flag(parser: ArgumentParser, side: str = "") -> None:
    parser.add_argument(f"--box{side}", type=float, nargs=4, metavar=("X0", "Y0", "X1", "Y1"))


def _object_flags(parser: ArgumentParser, side: str = "") -> None:
    parser.add_argument(f"--object{side}", type=int, metavar="N", help="which object of a file with several")
    parser.add_argument(
        f"--image-name{side}", metavar="NAME", help="what the keypoint file calls an image that was renamed"
    )
    parser.add_argument(
        f"--format{side}", metavar="NAME", help="of the keypoint file (default: by its content)"
    )
    parser.add_argument(
        f"--frame{side}", metavar="WORDS", help=f"of its numbers: {', '.join(WORDS)}; join several by commas"
    )


def _errors(text: str) -> float | list[float]:
    errors = [float(one) for one in text.split(",")]
    return errors if len(errors) > 1 else errors[0]


def _concurrency_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--concurrency", type=positive, default=4, help="jobs in flight, with --url")


def _model_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--url", help="a running service (default: in this process); key in CERTMATCH_API_KEY"
    )
    parser.add_argument("--model")
    parser.add_argument("--min-confidence", type=float, help="of a trusted match (default: the model's)")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="PX",
        help="for a transferred point or a transform (default: 3 in a scene, or else 3 %% of the box)",
    )


def _error_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-error", type=float, metavar="PX", help="prove the match for points off by so much"
    )
    for side in "ab":
        parser.add_argument(
            f"--max-error-{side}",
            type=_errors,
            metavar="PX[,PX...]",
            help=f"for {side} alone, or for each of its points",
        )
    parser.add_argument("--allow-unmatched", action="store_true", help="points may go without a partner")


def _job_flags(parser: ArgumentParser) -> None:
    _model_flags(parser)
    _error_flags(parser)
    parser.add_argument("--transform", choices=TRANSFORMS, help="also fit and judge a transform from a to b")
    parser.add_argument("--noise", choices=["keypoints", "pixels"], default="keypoints")
    parser.add_argument("--sigma", type=float, help="in pixels (default: the model's, scaled to the box)")
    for name in ("correlation", "similarity", "alpha", "target-radius"):
        parser.add_argument(f"--{name}", type=float)
    for name in ("samples", "selection-samples", "seed"):
        parser.add_argument(f"--{name}", type=int)

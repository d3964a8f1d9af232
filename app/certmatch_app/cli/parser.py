"""The commands and flags that need the service's package."""

from argparse import ArgumentParser, ArgumentTypeError
from functools import partial
from pathlib import Path

from certmatch.cli.flags import AddCommand, positive

DATA_HELP = "a COCO keypoints file, or willow:DIR, spair:DIR or voc:DIR; may be repeated"
MODEL_HELP = "a model's name, or a checkpoint's path"


def add_commands(command: AddCommand) -> None:
    serve = command("serve", "Run the API; without CERTMATCH_REDIS_URL it runs the jobs too.")
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8000)
    serve.add_argument("--allow-open", action="store_true", help="listen beyond loopback with no API key")

    worker = command("worker", "Run a Celery worker on CERTMATCH_REDIS_URL.")
    lanes = ["keypoints", "pixels"]
    worker.add_argument(
        "--queue", choices=lanes, help="take only these jobs (default: a process for each queue)"
    )
    worker.add_argument("--check", action="store_true", help="only check that a worker on this host is ready")

    # Celery's children must be forked, which only Linux does safely. The stores need POSIX.
    worker.set_defaults(platforms={"linux": "Linux"})
    serve.set_defaults(platforms={"linux": "Linux", "darwin": "macOS"})

    keys = command(
        "keys", "List what the store holds for each API key, or delete that of a key that is gone."
    )
    keys.add_argument("--purge", metavar="OWNER", help="delete this owner's jobs and stored images")

    command(
        "doctor",
        "Check the device, weights, store and workers, and say what is wrong.",
        "Exit code 1 if anything is.",
    )

    download = command("download", "Fetch backbones ahead of time, for a host that is offline.")
    download.add_argument(
        "--backbone", action="append", metavar="NAME", help="default: those of the configured models"
    )
    download.add_argument(
        "--out", type=Path, metavar="DIR", help="default: CERTMATCH_WEIGHTS_DIR, or else the hub's cache"
    )

    _training_commands(partial(command, package="certmatch_app.training"))


def _training_commands(command: AddCommand) -> None:
    _train_flags(command("train", "Train a model, or fine-tune one on a few labelled images."))
    _calibrate_flags(
        command(
            "calibrate",
            "Search a model's noise, fit its confidence or prove its precision, and store that.",
            "Exits with 3 if --precision could not be proved.",
        )
    )

    evaluate = command("evaluate", "Score a model's accuracy and certificates.")
    audit = command(
        "audit", "Attack a model's certificates.", "Exits with 1 if one breaks inside its radius."
    )
    for scoring in (evaluate, audit):
        scoring.add_argument("model", help=MODEL_HELP)
        _data_flags(scoring)
        scoring.add_argument("--split", choices=["test", "val", "train"], default="test")
        scoring.add_argument("--pairs", type=positive, default=100, help="how many to certify")
        scoring.add_argument(
            "--sigma", type=float, help="in pixels of the 256 x 256 frame (default: the model's)"
        )
        scoring.add_argument("--correlation", type=float)
        scoring.add_argument("--samples", type=positive, default=1000)
        scoring.add_argument("--similarity", type=float, default=0.9)
        scoring.add_argument("--alpha", type=float, default=0.001)
        scoring.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    evaluate.add_argument(
        "--per-class", type=positive, default=500, help="most pairs of a class, for accuracy"
    )
    evaluate.add_argument("--plot", type=Path, metavar="PNG", help="write the certified-accuracy plot")


def _train_flags(train: ArgumentParser) -> None:
    _data_flags(train)
    train.add_argument("--split", choices=["train", "trainval"], help="default: train; trainval with --from")
    train.add_argument("--out", type=Path, required=True, help="the checkpoint to write")
    train.add_argument(
        "--from",
        dest="parent",
        metavar="MODEL",
        help="fine-tune this model, then calibrate and score the new one",
    )
    train.add_argument("--architecture", help="otgm (the default), gmn, pca-gm, cie-h, ngmv2, common or asar")
    train.add_argument("--backbone", help="dinov2-small (the default), dinov2-base, vgg16 or resnet18")
    train.add_argument("--steps", type=positive, help="default: 2000; 150 with --from")
    train.add_argument("--images", type=positive, default=700, help="per data set, augmented copies included")
    train.add_argument(
        "--warps", type=int, help="strongly warped copies per data set (default: 120; 0 with --from)"
    )
    train.add_argument("--without", action="append", default=[], metavar="CLASS", help="leave this class out")
    train.add_argument(
        "--dense-plan", action="store_true", help="match with the transfer model's plan as a further cost"
    )
    train.add_argument(
        "--training-crop",
        type=positive,
        metavar="PIXELS",
        help="a smaller crop than the model's, to train faster",
    )
    train.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="see docs/guides/training.md"
    )


def _calibrate_flags(calibrate: ArgumentParser) -> None:
    calibrate.add_argument(
        "model", nargs="+", help=f"{MODEL_HELP}; several are stand-ins for the one in --out"
    )
    _data_flags(calibrate)
    calibrate.add_argument(
        "--split",
        choices=["val", "unseen"],
        default="val",
        help="unseen: the classes that a model never trained on",
    )
    calibrate.add_argument(
        "--out", type=Path, help="store it in this checkpoint, or in a new copy of the model"
    )
    calibrate.add_argument(
        "--pairs", type=positive, default=100, help="for the noise; confidence takes ten times as many"
    )
    calibrate.add_argument("--samples", type=positive, default=100)
    calibrate.add_argument(
        "--dense", type=positive, nargs="*", default=[30, 100], help="point counts, on warps"
    )
    calibrate.add_argument(
        "--objective",
        choices=["guaranteed", "paper"],
        default="guaranteed",
        help="the radius that is guaranteed, or CR-OSRS's volume",
    )
    instead = calibrate.add_mutually_exclusive_group()
    instead.add_argument(
        "--pixels", action="store_true", help="search the pixel sigma instead (slow on a CPU)"
    )
    instead.add_argument("--confidence", action="store_true", help="fit the confidence instead")
    instead.add_argument(
        "--precision",
        type=_share,
        metavar="SHARE",
        help="find a threshold that guarantees this precision instead",
    )
    calibrate.add_argument(
        "--delta", type=_share, default=0.05, help="the accepted chance of a false guarantee"
    )


def _data_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--data", action="append", required=True, help=DATA_HELP)
    parser.add_argument("--seed", type=int, default=0)


def _share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise ArgumentTypeError("must lie between 0 and 1, as 0.9 does")
    return float(text)

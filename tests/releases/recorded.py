"""What past releases stored. record.py writes it."""

import json
import lzma
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
RELEASES = ("0.1.0", "0.2.0", "0.3.0")
CHECKPOINTS = {path.stem: path for path in sorted(FOLDER.glob("*/checkpoints/*"))}
RECEIVER = "127.0.0.1:54321"  # of the webhook that is owed
LONG_JOB = {"model": "slow", "samples": 2500, "noise": {"sigma": 2}}


def content_of(release, name):
    content = (FOLDER / release / name).read_bytes()
    return lzma.decompress(content) if name.endswith(".xz") else content


def recorded(release, name):
    return json.loads(content_of(release, name))


@cache
def recorded_results():
    """Of every release, by the name of the case."""
    return {name: one for release in RELEASES for name, one in recorded(release, "results.json").items()}

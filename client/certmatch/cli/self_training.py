"""The images of a folder that go with every job as unlabelled templates."""

import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from certmatch.errors import InputError
from certmatch.images import decode_image
from certmatch.labels.estimating import Plan
from certmatch.labels.model import LabelledObject
from certmatch.request import MOST_TO_SELF_TRAIN, MOST_UNLABELLED, Template

FEWEST = 5  # images, below which they are not worth their time
SIZE, QUALITY = 1024, 90  # of the JPEG copies, which keep the jobs small


def unlabelled_templates(targets: list[LabelledObject], plan: Plan) -> list[Template]:
    """Chosen by their content, so that neither the files' order nor an interruption changes an estimate."""
    candidates = [one for one in targets if one.image.location and not one.has_labels]
    if len(plan.templates) > MOST_TO_SELF_TRAIN or len(candidates) < FEWEST:
        return []
    candidates.sort(key=lambda one: (one.image.sha256 or "", one.box or ()))
    return [Template(image=one, keypoints=None) for one in islice(_small_copies(candidates), MOST_UNLABELLED)]


def _small_copies(objects: list[LabelledObject]) -> Iterator[bytes]:
    for one in objects:
        with suppress(InputError, OSError, ValueError):  # its own job will say what is wrong
            image = decode_image(Path(str(one.image.location)).read_bytes())
            if one.box:
                x0, y0, x1, y1 = one.box
                image = image.crop((max(x0, 0), max(y0, 0), min(x1, image.width), min(y1, image.height)))
            image.thumbnail((SIZE, SIZE))
            image.save(copy := io.BytesIO(), "JPEG", quality=QUALITY)
            yield copy.getvalue()

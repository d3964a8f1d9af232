"""What a result was made from."""

import hashlib
import json
from collections.abc import Sequence

from certmatch.checks import CheckedSide
from certmatch.request import Side, Template
from certmatch.result import InputRecord, Provenance
from certmatch_models.certify import philox
from certmatch_models.matchers.loading import LoadedModel
from certmatch_worker import RELEASE
from certmatch_worker.engine.decoding import Decoded


def record_of(sent: Side | Template, size: tuple[int, int], checked: CheckedSide) -> InputRecord:
    return InputRecord(
        image_sha256=hashlib.sha256(sent.image).hexdigest(),
        keypoints_sha256=hashlib.sha256(json.dumps(sent.keypoints).encode()).hexdigest(),
        size=size,
        box=checked.box,
        points=len(checked.points),
        max_error=sent.max_error if isinstance(sent, Side) else None,
    )


def provenance_of(
    decoded: Decoded,
    loaded: LoadedModel,
    seed: int,
    transfer_hash: str | None,
    templates: Sequence[InputRecord] = (),
) -> Provenance:
    request = decoded.request
    a, b = (
        record_of(sent, view.image.size, side)
        for sent, view, side in zip((request.a, request.b), decoded.views, decoded.sides, strict=True)
    )
    return Provenance(
        model=loaded.model.name,
        weights_sha256=loaded.model.weights_hash,
        backbone=loaded.backbone.name if loaded.backbone else None,
        backbone_sha256=loaded.backbone.weights_hash if loaded.backbone else None,
        seed=seed,
        allow_unmatched=request.allow_unmatched,
        device=loaded.device.type,
        version=RELEASE,
        a=a,
        b=b,
        templates=list(templates),
        transform=request.transform,
        matches_given=request.matches is not None,
        transfer_sha256=transfer_hash,
        precision=loaded.backbone.precision if loaded.backbone else None,
        generator=philox.NAME if request.samples and request.b.keypoints is not None else None,
    )

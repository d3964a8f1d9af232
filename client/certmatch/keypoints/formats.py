"""Every format, by the name with which a caller states it."""

from collections.abc import Callable

from certmatch.keypoints.objects import Objects
from certmatch.keypoints.readers import (
    arrays,
    coco,
    control_points,
    cvat,
    deeplabcut,
    labelling_tools,
    landmarks,
    matlab,
    mediapipe,
    microscopy,
    plain_json,
    plain_table,
    poses,
    transferred,
    wide_table,
    yolo,
)
from certmatch.keypoints.source import Source

Reader = Callable[[Source], Objects | None]
"""None for a file that is not its own. A file that is, but is broken or ambiguous, raises ValueError."""

BINARY: dict[str, Reader] = {"npy": arrays.read_npy, "npz": arrays.read_npz, "mat": matlab.read_mat}
# They are asked in this order, so the two that take anything come last.
TEXT: dict[str, Reader] = {
    "cvat": cvat.read_cvat,
    "labelme": labelling_tools.read_labelme,
    "label_studio": labelling_tools.read_label_studio,
    "via": labelling_tools.read_via,
    "openpose": poses.read_openpose,
    "mmpose": poses.read_mmpose,
    "mediapipe": mediapipe.read_mediapipe,
    "coco": coco.read_coco,
    "tps": landmarks.read_tps,
    "pts": landmarks.read_pts,
    "hugin": control_points.read_hugin,
    "yolo": yolo.read_yolo,
    "yolo_xy": yolo.read_pairs,
    "yolo_xyv": yolo.read_triples,
    "deeplabcut": deeplabcut.read_deeplabcut,
    "certmatch": transferred.read_transferred,
    "napari": microscopy.read_napari,
    "fiji": microscopy.read_fiji,
    "qgis": control_points.read_qgis,
    "bigwarp": control_points.read_bigwarp,
    "wide": wide_table.read_wide,
    "json": plain_json.read_json,
    "table": plain_table.read_table,
}
FORMATS = BINARY | TEXT
ALIASES = {
    "csv": "table",
    "tsv": "table",
    "imagej": "fiji",
    "dlc": "deeplabcut",
    "labelstudio": "label_studio",
}


def format_named(text: str) -> str:
    name = text.strip().lower().removeprefix(".").replace("-", "_").replace(" ", "_")
    if (name := ALIASES.get(name, name)) not in FORMATS:
        raise ValueError(f"no format is named {text[:40]!r}; there are {', '.join(sorted(FORMATS))}")
    return name

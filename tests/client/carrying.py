"""Results with a transform of our choosing, which no job has to find."""

from pathlib import Path

import numpy as np

from certmatch import Result

SIDE = 192
ROTATED = np.array([[0.9563, 0.29237, -15.0], [-0.29237, 0.9563, 26.5], [0, 0, 1]])
SHIFTED = np.array([[1.0, 0, 20], [0, 1, -10], [0, 0, 1]])


def bent(points):
    x, y = np.moveaxis(points, -1, 0)
    return np.stack([x + 9 * np.sin(y / 21) + 4, y + 7 * np.cos(x / 17)], axis=-1)


def result_with(matrix=None, a=(SIDE, SIDE), b=(SIDE, SIDE), trusted=True):
    """Without a matrix it is deformable, and `bent` at its nodes."""
    nodes = np.mgrid[: a[1] + 8 : 8, : a[0] + 8 : 8][::-1].transpose(1, 2, 0)
    grid = {"spacing": 8, "points": bent(nodes).tolist(), "error_radius": (nodes[..., 0] / 100).tolist()}
    sides = {
        key: {"image_sha256": "", "keypoints_sha256": "", "size": size, "box": (0, 0, *size), "points": 0}
        for key, size in (("a", a), ("b", b))
    }
    kind, listed = ("deformable", np.eye(3).tolist()) if matrix is None else ("homography", matrix.tolist())
    verdict = {"confidence": 0.99, "trusted": trusted, "error_radius": 1, "inliers": []}
    return Result(
        **dict.fromkeys(["certificate", "noise"]),
        matches=[],
        subspaces=[],
        unmatched={"a": [], "b": []},
        provenance=dict.fromkeys(["weights_sha256", "backbone", "backbone_sha256"])
        | {
            "model": "scene",
            "seed": 0,
            "allow_unmatched": True,
            "device": "cpu",
            "version": "",
            "transform": kind,
        }
        | sides,
        transform={
            "kind": kind,
            "matrix": listed,
            "matrix_opencv": listed,
            "grid": grid if matrix is None else None,
        }
        | verdict,
    )


def saved(result, name="result.json"):
    Path(name).write_text(result.model_dump_json())
    return name

"""A picture of a result. Trusted, certified and other matches differ in line style as well as colour."""

import io
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, ConnectionPatch
from matplotlib.patheffects import withStroke

from certmatch.images import decode_image
from certmatch.request import JobRequest
from certmatch.result import Result

TRUSTED: dict[str, Any] = {"color": "#56b4e9", "linestyle": "solid"}
CERTIFIED: dict[str, Any] = {"color": "#f0e442", "linestyle": "dashdot"}
UNCERTIFIED: dict[str, Any] = {"color": "#d55e00", "linestyle": "dotted"}
CAPTION: dict[str, Any] = {
    "textcoords": "offset points",
    "color": "white",
    "fontsize": 8,
    "path_effects": [withStroke(linewidth=2, foreground="black")],
}
LONGEST_SIDE = 1200
MOST_CAPTIONS = 40  # more confidences than that would hide the picture


def draw_overlay(request: JobRequest, result: Result) -> bytes:
    """PNG. Each axis is in its own image's pixels, so radii are to scale on both."""
    figure = Figure(figsize=(14, 5.6), dpi=100)
    figure.subplots_adjust(left=0.01, right=0.99, bottom=0.08, top=0.99, wspace=0.02)
    axes = figure.subplots(1, 2)
    for axis, side, unmatched in zip(
        axes, (request.a, request.b), (result.unmatched.a, result.unmatched.b), strict=True
    ):
        image = decode_image(side.image)
        width, height = image.size
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        axis.imshow(image, extent=(0, width, height, 0))
        axis.set_autoscale_on(False)
        axis.set_axis_off()
        for index in unmatched:
            axis.plot(
                *side.keypoints[index] or (), "x", color="white", path_effects=[withStroke(linewidth=3)]
            )
    # A match's radius bounds the moves of all points, so only the smallest serves every circle at once.
    radii = [match.radius.per_point for match in result.matches if match.radius and match.radius.per_point]
    for match in result.matches:
        style = TRUSTED if match.trusted else CERTIFIED if match.certified else UNCERTIFIED
        ends = match.point_a, match.point_b
        outline = [withStroke(linewidth=2.2, foreground="black", alpha=0.6)]
        line = ConnectionPatch(
            *ends, axes[0].transData, axes[1].transData, linewidth=1.2, path_effects=outline, **style
        )
        figure.add_artist(line)
        for axis, end in zip(axes, ends, strict=True):
            axis.plot(*end, ".", color=style["color"], markersize=3)
            if match.certified and radii:
                axis.add_patch(Circle(end, min(radii), fill=False, color="white", path_effects=outline))
        if match.confidence is not None and len(result.matches) <= MOST_CAPTIONS:
            axes[1].annotate(f"{int(match.confidence * 100)} %", match.point_b, (5, 4), **CAPTION)
    legend = {
        "trusted": Line2D([], [], **TRUSTED),
        "certified, but not trusted": Line2D([], [], **CERTIFIED),
        "neither": Line2D([], [], **UNCERTIFIED),
        "smallest per-point radius, to scale": Line2D(
            [], [], marker="o", fillstyle="none", linestyle="", color="black"
        ),
        "unmatched": Line2D([], [], marker="x", linestyle="", color="black"),
    }
    figure.legend(legend.values(), legend.keys(), loc="lower center", ncols=len(legend), frameon=False)
    if result.related is not None:
        figure.text(0.01, 0.025, f"related: {result.related:.2f}")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()

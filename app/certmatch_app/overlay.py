"""A picture of a result. Trusted, certified and other matches differ in line style as well as colour."""

import io
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, ConnectionPatch
from matplotlib.patheffects import withStroke

from certmatch.images import PREVIEW_SIZE, decode_small
from certmatch.request import JobRequest
from certmatch.result import Match, Result, Transferred

TRUSTED: dict[str, Any] = {"color": "#56b4e9", "linestyle": "solid"}
CERTIFIED: dict[str, Any] = {"color": "#f0e442", "linestyle": "dashdot"}
UNCERTIFIED: dict[str, Any] = {"color": "#d55e00", "linestyle": "dotted"}
PROVED: dict[str, Any] = {"color": "#009e73", "linestyle": "solid"}
UNPROVED: dict[str, Any] = {"color": "#d55e00", "linestyle": "dashed"}
CAPTION: dict[str, Any] = {
    "textcoords": "offset points",
    "color": "white",
    "fontsize": 8,
    "path_effects": [withStroke(linewidth=2, foreground="black")],
}
MOST_CAPTIONS = 40  # more confidences than that would hide the picture
MOST_LINES, DENSE_LINES = 200, 40  # past the first, every pair gets its dots, and only so many a line


def draw_overlay(request: JobRequest, result: Result) -> bytes:
    """PNG. Each axis is in its own image's pixels, so radii are to scale on both."""
    figure = Figure(figsize=(14, 5.6), dpi=100)
    figure.subplots_adjust(left=0.01, right=0.99, bottom=0.08, top=0.99, wspace=0.02)
    axes = figure.subplots(1, 2)
    pairs = result.pairs
    is_dense = len(pairs) > MOST_LINES
    for axis, (key, unmatched) in zip(axes, result.unmatched, strict=True):
        width, height = getattr(result.provenance, key).size  # the request may hold only a preview
        axis.imshow(decode_small(getattr(request, key).image, PREVIEW_SIZE)[0], extent=(0, width, height, 0))
        axis.set_autoscale_on(False)
        axis.set_axis_off()
        points = getattr(result.detected, key, None) or getattr(request, key).keypoints
        if unmatched and not is_dense:
            x, y = zip(*(points[index] for index in unmatched), strict=True)
            axis.plot(x, y, "x", color="white", path_effects=[withStroke(linewidth=3)])
        for style in (UNCERTIFIED, CERTIFIED, TRUSTED):
            if ends := [getattr(pair, f"point_{key}") for pair in pairs if _style(pair) is style]:
                axis.plot(*zip(*filter(None, ends), strict=True), ".", color=style["color"], markersize=3)
    # A match's radius bounds the moves of all points, so only the smallest serves every circle at once.
    radii = [match.radius.per_point for match in result.matches if match.radius and match.radius.per_point]
    outline = [withStroke(linewidth=2.2, foreground="black", alpha=0.6)]
    for pair in pairs[:: -(-len(pairs) // DENSE_LINES) if is_dense else 1]:
        both = pair.point_a or pair.point_b, pair.point_b
        if pair.point_a:
            line = {"linewidth": 1.2, "path_effects": outline, **_style(pair)}
            figure.add_artist(ConnectionPatch(*both, axes[0].transData, axes[1].transData, **line))
        if isinstance(pair, Transferred) and pair.error_radius:
            axes[1].add_patch(Circle(pair.point_b, pair.error_radius, fill=False, **_style(pair)))
        if isinstance(pair, Match) and pair.proved is not None:
            for axis, key, end in zip(axes, "ab", both, strict=True):
                error = getattr(result.provenance, key).max_error or 0
                error = error[getattr(pair, key)] if isinstance(error, list) else error
                style = PROVED if pair.proved else UNPROVED
                axis.add_patch(Circle(end, error, fill=False, path_effects=outline, **style))
        elif isinstance(pair, Match) and pair.certified and radii:
            for axis, end in zip(axes, both, strict=True):
                axis.add_patch(Circle(end, min(radii), fill=False, color="white", path_effects=outline))
        if pair.confidence is not None and len(pairs) <= MOST_CAPTIONS:
            axes[1].annotate(f"{int(pair.confidence * 100)} %", pair.point_b, (5, 4), **CAPTION)
    circles = {"smallest per-point radius, to scale": "black"}
    if result.transferred:
        circles = {"error radius, to scale": "black"}
    if result.proved is not None:
        circles = {"max_error, proved": PROVED["color"], "not proved": UNPROVED["color"]}
    legend = {
        "trusted": Line2D([], [], **TRUSTED),
        "certified, but not trusted": Line2D([], [], **CERTIFIED),
        "neither": Line2D([], [], **UNCERTIFIED),
        **{
            name: Line2D([], [], marker="o", fillstyle="none", linestyle="", color=colour)
            for name, colour in circles.items()
        },
        "unmatched": Line2D([], [], marker="x", linestyle="", color="black"),
    }
    figure.legend(legend.values(), legend.keys(), loc="lower center", ncols=len(legend), frameon=False)
    if result.related is not None:
        figure.text(0.01, 0.025, f"related: {result.related:.2f}")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def _style(pair: Match | Transferred) -> dict[str, Any]:
    return (
        TRUSTED if pair.trusted else CERTIFIED if isinstance(pair, Match) and pair.certified else UNCERTIFIED
    )

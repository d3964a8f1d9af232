"""What `transfer` tells its user at the end: how good the templates are, and what to do next."""

from collections.abc import Iterator

from certmatch.cli.labelled import Kind, Labelled
from certmatch.result import LeaveOneOut

SHOWN = 5


def about_the_templates(report: LeaveOneOut, templates: list[Labelled], kind: Kind) -> Iterator[str]:
    yield f"Each of the {len(templates)} templates as the others predict it, by the median error:"
    width = max(map(len, kind.names))
    for name, error in zip(kind.names, report.errors, strict=True):
        yield f"  {name:{width}}  " + ("too few labels" if error is None else f"{error:.1f} px")
    for one in report.disagreements:
        image = templates[0 if one.template is None else one.template + 1].target.name
        place = "({:.0f}, {:.0f})".format(*one.predicted)
        doubt = f"the others put it {one.error:.0f} px away, at {place}"
        yield f"Check the label {kind.names[one.point]} on {image}: {doubt}."


def about_the_estimates(objects: list[Labelled]) -> Iterator[str]:
    if not (estimated := [one for one in objects if one.tolerance]):
        return
    least, most = (f"{pick(one.tolerance or 0 for one in estimated):.1f}" for pick in (min, max))
    tolerance = least if least == most else f"{least} to {most}"
    yield f"A trusted point is probably within the tolerance of {tolerance} px; --tolerance sets another."
    doubtful = [one for one in estimated if _to_review(one)]
    if doubtful:
        yield "Most worth labelling next:"
    for one in sorted(doubtful, key=lambda one: sum(point.confidence for point in one.landmarks))[:SHOWN]:
        where = "" if one.target.object_id is None else f", object {one.target.object_id}"
        yield f"  {one.target.name}{where}: {_to_review(one)} to review"


def totals(objects: list[Labelled]) -> str:
    trusted = sum(point.is_trusted for one in objects if one.is_estimated for point in one.landmarks)
    kept = sum(not one.is_estimated for one in objects)
    return (
        f"{trusted} points trusted, {sum(map(_to_review, objects))} to review"
        + f", and your own labels kept on {kept}" * bool(kept)
    )


def _to_review(one: Labelled) -> int:
    return sum(point.needs_review for point in one.landmarks)

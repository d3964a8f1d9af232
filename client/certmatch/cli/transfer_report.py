"""What `transfer` tells its user at the end: how good the templates are, and what to do next."""

from collections import Counter
from collections.abc import Iterator

from certmatch.labels.estimating import Template, worst_first
from certmatch.labels.model import LabelledObject, LabelSet
from certmatch.labels.names import distinct
from certmatch.result import LeaveOneOut

SHOWN = 5


def about_the_templates(report: LeaveOneOut, templates: list[Template], labels: LabelSet) -> Iterator[str]:
    yield f"Each of the {len(templates)} templates as the others predict it, by the median error:"
    names = distinct(labels.names)
    for name, error in zip(names, report.errors, strict=False):
        yield f"  {name:{max(map(len, names))}}  " + (
            "too few labels" if error is None else f"{error:.1f} px"
        )
    if bound := report.coverage:
        yield (
            f"On images drawn like those {bound.images}, at least {int(100 * bound.at_least)} % of the "
            "points are expected within their error radius."
        )
    for one in report.disagreements:
        image = templates[0 if one.template is None else one.template + 1].image.name
        place = "({:.0f}, {:.0f})".format(*one.predicted)
        doubt = f"the others put it {one.error:.0f} px away, at {place}"
        yield f"Check the label {names[one.point]} on {image}: {doubt}."


def about_the_estimates(labels: LabelSet) -> Iterator[str]:
    if tolerances := [one.tolerance for one in labels.objects if one.has_estimates and one.tolerance]:
        tolerance = " to ".join(dict.fromkeys(f"{pick(tolerances):.1f}" for pick in (min, max)))
        yield f"A trusted point is probably within the tolerance of {tolerance} px; --tolerance sets another."
    if held := [one for one in labels.objects if any(point.is_held for point in one.points)]:
        yield (
            f"On {len(held)}, such as {held[0].image.name}, points are flagged or may be estimates. "
            "They stay as they are, and serve as templates once you move or --accept them."
        )
    doubtful = [one for one in worst_first(labels) if one.to_review]
    counts = Counter(one.image.key for one in labels.objects)
    if doubtful:
        yield "Most worth labelling next:"
    for one in doubtful[:SHOWN]:
        where = (
            f", object {one.individual or one.id}"
            if counts[one.image.key] > 1 and (one.individual or one.id)
            else ""
        )
        yield f"  {one.image.name}{where}: {one.to_review} to review"


def totals(objects: list[LabelledObject]) -> str:
    trusted = sum(point.is_trusted and point.state == "estimate" for one in objects for point in one.points)
    kept = sum(one.has_labels for one in objects)
    return (
        f"{trusted} points trusted, {sum(one.to_review for one in objects)} to review"
        + f", and your own labels kept on {kept}" * bool(kept)
    )

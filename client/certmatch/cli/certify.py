from argparse import Namespace
from importlib import import_module
from math import ceil

from certmatch.cli.jobs import open_client, options_from, printable
from certmatch.cli.verdicts import exit_code, was_transferred
from certmatch.client import Client
from certmatch.notices import listing
from certmatch.outputs import replacing_bytes
from certmatch.result import Result
from certmatch.sides import build_request

YES_NO = {True: "yes", False: "no"}
MOST_LISTED = 512


def run(arguments: Namespace) -> int:
    inputs = arguments.image_a, arguments.keypoints_a, arguments.image_b, arguments.keypoints_b
    request = build_request(*inputs, **options_from(arguments))
    with open_client(arguments.url) as client:
        result = client.run(request)
        print(result.model_dump_json(indent=2) if arguments.json else as_table(result))
        if arguments.plot:
            with replacing_bytes(arguments.plot) as file:
                if isinstance(client, Client) and result.job_id:
                    file.write(client.overlay(result.job_id))
                else:
                    file.write(import_module("certmatch_app.overlay").draw_overlay(request, result))
    return exit_code(result)


def as_table(result: Result) -> str:
    rows = _transferred_rows(result) if was_transferred(result) else _match_rows(result)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for key, indices in result.unmatched:
        is_listed = len(indices) <= MOST_LISTED and not result.detected
        if indices:
            lines.append(f"Unmatched in {key}: {indices if is_listed else listing(indices)}")
    # The verdict stands under the table, which may be thousands of rows long.
    lines += [
        "",
        *about_the_transform(result),
        *[printable(result.summary or "")] * bool(result.summary),
        *_stability(result),
        *_trust(result),
    ]
    for key, reading in result.readings.items():
        lines.append(printable("; ".join([f"Read {key} as {reading.format}", *reading.notes])) + ".")
    return "\n".join([*lines, *model_and_warnings(result)])


def model_and_warnings(result: Result) -> list[str]:
    warnings = (f"Warning: {one.message} [{one.code}]" for one in result.notices)
    return [*map(printable, [f"Model: {result.provenance.model}.", *warnings])]


def about_the_transform(result: Result) -> list[str]:
    if (found := result.transform) is None:
        return []
    rows = ["  ".join(f"{value:15.8g}" for value in row) for row in found.matrix]
    figures = (
        f"Confidence {_floored(found.confidence)}, error radius {_ceiled(found.error_radius)} px, "
        f"{len(found.inliers)} inliers"
        + ("" if found.bound is None else f", bound {_ceiled(found.bound)} px")
    )
    name = "The deformable warp's affine part," if found.grid else found.kind.capitalize()
    return [f"{name} from a's pixels to b's:", *rows, f"{figures}."]


def _stability(result: Result) -> list[str]:
    """Where it would contradict what is trusted, it does not take the verdict's word."""
    if (certificate := result.certificate) is None:
        return []
    is_trusted = any(match.trusted for match in result.matches)
    if not (certificate.radii and result.noise):
        return [f"{'As a whole, it is not certified' if is_trusted else 'Abstained'}. {certificate.reason}"]
    is_judged = any(match.confidence is not None for match in result.matches)
    word = "Stable, but not trusted" if is_judged and not is_trusted else "Certified"
    claim = (
        f"{word}: most noisy matches keep {certificate.required_matches} of these {len(result.matches)} "
        f"pairs within a joint radius of {_floored(certificate.radii.joint)} ({result.noise.unit}), "
        f"at alpha {certificate.alpha:g}."
    )
    if certificate.target_met is False:
        return [claim, f"That falls short of the target radius, {certificate.target_radius:g}."]
    return [claim]


def _match_rows(result: Result) -> list[list[str]]:
    is_exact = any(match.exact_radius is not None for match in result.matches)
    names = ["a", "b", "certified", "p lower", "joint radius", "per point", "confidence", "trusted"]
    rows = [names + ["exact radius"] * is_exact + ["proved"] * (result.proved is not None)]
    for match in result.matches:
        radii = (match.radius.joint, match.radius.per_point) if match.radius else (None, None)
        ends = _name(match.a, match.label_a), _name(match.b, match.label_b)
        if result.detected:  # the caller has no list for an index to refer to
            ends = _place(match.point_a), _place(match.point_b)
        figures = map(_floored, (match.p_lower, *radii, match.confidence))
        exact = [_floored(match.exact_radius)] * is_exact
        proved = [] if match.proved is None else [YES_NO[match.proved]]
        rows.append([*ends, YES_NO[match.certified], *figures, YES_NO[match.trusted], *exact, *proved])
    return rows


def _transferred_rows(result: Result) -> list[list[str]]:
    has_drift = any(one.drift is not None for one in result.transferred)
    rows = [["a", "on a", "on b", "error radius", *["drift"] * has_drift, "confidence", "trusted"]]
    for one in result.transferred:
        places, bounds = map(_place, (one.point_a, one.point_b)), (one.error_radius, *[one.drift] * has_drift)
        verdict = _floored(one.confidence), YES_NO[one.trusted]
        rows.append([_name(one.a, one.label_a), *places, *map(_ceiled, bounds), *verdict])
    return rows


def _place(point: tuple[float, float] | None) -> str:
    return "({:.1f}, {:.1f})".format(*point) if point else "-"


def _trust(result: Result) -> list[str]:
    lines = []
    if judged := sum(one.confidence is not None for one in result.matches) + len(result.transferred):
        trusted, least = len(result.trusted_points()[0]), result.min_confidence
        within = (
            f" of being right within {result.tolerance:g} px"
            if result.tolerance and not result.provenance.transform
            else ""
        )
        lines.append(f"Trusted: {trusted} of {judged}, at a confidence of {least:g} or more{within}.")
    if result.related is not None:
        lines.append(f"Related: {_floored(result.related)}.")
    if result.same_scene is not None:
        lines.append(f"Same scene: {_floored(result.same_scene)}.")
    if promise := result.precision_guarantee:
        lines.append(
            f"Guaranteed: {promise.precision:g} of trusted matches are right on pairs like the "
            f"{promise.pairs} of {printable(promise.data)}, at delta {promise.delta:g}."
        )
    return lines


def _floored(bound: float | None) -> str:
    """Rounding a bound up would claim more than was proved."""
    return "-" if bound is None else f"{int(bound * 1000) / 1000:.3f}"


def _ceiled(bound: float | None) -> str:
    return "-" if bound is None else f"{ceil(bound * 1000) / 1000:.3f}"


def _name(index: int, label: str | None) -> str:
    return f"{index} {printable(label)}" if label else str(index)

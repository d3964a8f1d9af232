"""F1 with points that have no partner on both sides."""

from statistics import mean

from benchmarks.data import outlier_pairs
from benchmarks.matchers import named
from benchmarks.report import header, print_hardware, row
from benchmarks.scores import f1
from certmatch_models.training.evaluation.scores import plain_match

CONTENDERS = [
    ("otgm", True),
    ("transport", True),
    ("otgm", False),
    ("transport", False),
    ("rrwm", False),
    ("ipfp", False),
]


def main() -> None:
    print_hardware()
    sets = {count: [pair for seed in range(3) for pair in outlier_pairs(count, seed)] for count in (0, 10)}
    header("F1, %", "allow_unmatched", *(f"{count} outliers" for count in sets))
    for name, partial in CONTENDERS:
        matcher = named(name)
        scores = (
            mean(f1(plain_match(matcher, pair, partial), pair) for pair in pairs) for pairs in sets.values()
        )
        row(name, "yes" if partial else "no", *(100 * score for score in scores))


if __name__ == "__main__":
    main()

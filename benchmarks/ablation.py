"""Each part of OTGM and of its robust training taken away in turn, on clean and on spoiled labels."""

from statistics import mean, stdev

from benchmarks.data import willow_sample
from benchmarks.matchers import certified_columns, short_run
from benchmarks.report import header, print_hardware, row
from benchmarks.scores import accuracy
from certmatch.request import Options
from certmatch_models.catalogue.default_noise import DefaultNoise

NOISE = DefaultNoise.fixed(5, correlation=0.05)
SEEDS, CORRUPTED = (0, 1, 2), (0, 0.1, 0.3)
VARIANTS: dict[str, dict[str, float]] = {
    "whole": {},
    "no graph encoder": {"graph_layers": 0},
    "no Gromov-Wasserstein term": {"gromov": False},
    "no denoising": {"denoising": False},
    "no noise augmentation": {"sigma": 0},
    "no similarity term": {"similarity_weight": 0},
}


def main() -> None:
    print_hardware()
    for_accuracy, for_radius, noise = willow_sample(300), willow_sample(30), NOISE
    header("accuracy, % (mean lower radius, px)", *(f"{share:.0%} of labels spoiled" for share in CORRUPTED))
    for name, changes in VARIANTS.items():
        cells = []
        for share in CORRUPTED:
            matchers = [short_run("trainval", seed=seed, corrupted=share, **changes) for seed in SEEDS]
            scores = [100 * accuracy(matcher, for_accuracy) for matcher in matchers]
            radius = certified_columns(matchers, for_radius, noise, Options(samples=200))[2]
            cells.append(f"{mean(scores):.1f} ± {stdev(scores):.1f} ({radius:.1f})")
        row(name, *cells)


if __name__ == "__main__":
    main()

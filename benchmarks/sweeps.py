"""CR-OSRS beside RS-GM, then one setting at a time, on the short schedule."""

from dataclasses import replace

from benchmarks.data import willow_sample
from benchmarks.matchers import CERTIFIED_COLUMNS, certified_columns, short_run
from benchmarks.report import header, print_hardware, row
from benchmarks.scores import paper_noise
from certmatch.request import Options
from certmatch_app.training.certifiers import certifier_of
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.matchers.protocol import Matcher

TRAINING_SWEEPS = {
    "copies": (1, 4),
    "similarity_weight": (0, 0.1, 1),
    "matching_share": (0.5, 0.98),
    "node_share": (0.5, 0.95),
}


def main() -> None:
    print_hardware()
    test, validation, default = willow_sample(50), willow_sample(split="val"), Options()
    robust, plain = short_run("train"), short_run("train", sigma=0, similarity_weight=0)
    searched, plain_searched = (paper_noise(certifier_of(matcher), validation) for matcher in (robust, plain))
    sigma = searched.sigma(10)

    def score(
        name: str, matcher: Matcher = robust, noise: DefaultNoise = searched, options: Options = default
    ) -> None:
        row(name, noise.sigma(10), noise.correlation, *certified_columns([matcher], test, noise, options))

    header("", "sigma", "b", *CERTIFIED_COLUMNS)
    score("CR-OSRS: robust training, sigma and b searched")
    score("RS-GM: robust training, sigma 0.5", noise=DefaultNoise.fixed(0.5))
    score("RS-GM: robust training, sigma searched", noise=replace(searched, correlation=0.0))
    score("RS-GM: plain training, sigma 0.5", plain, DefaultNoise.fixed(0.5))
    score("RS-GM: plain training, sigma searched", plain, replace(plain_searched, correlation=0.0))
    for other in (2.0, 4.0, 8.0):
        score(f"sigma {other:g}", noise=DefaultNoise.fixed(other))
    for correlation in (0.05, 0.2):
        score(f"b {correlation}", noise=DefaultNoise.fixed(sigma, correlation))
    for similarity in (0.6, 0.8):
        score(f"s {similarity}", options=Options(similarity=similarity))
    for samples in (100, 10_000):
        score(f"k {samples}", options=Options(samples=samples))
    for setting, values in TRAINING_SWEEPS.items():
        for value in values:
            score(f"{setting} {value}", short_run("train", **{setting: value}))


if __name__ == "__main__":
    main()

"""CR-OSRS's Table 1 on Willow. `make table1` trains the six solvers first."""

import sys
import time
from pathlib import Path

from benchmarks.data import willow_sample
from benchmarks.matchers import certified_columns, named, noise_of
from benchmarks.report import header, print_hardware, row
from benchmarks.scores import accuracy, paper_noise
from certmatch.request import Options
from certmatch_app.training.certifiers import certifier_of
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.catalogue.entries import CLASSIC_SOLVERS

# Cut from 100 pairs and 1,000 samples for the slow solvers, and for OTGM alike, so that rows compare.
PAIRS, OPTIONS = 50, Options(samples=200)
SEARCH_PAIRS, SEARCH_SAMPLES = 25, 40
FURTHER_CUT = {"rrwm": 5}  # a sample costs it some thirty times what it costs the next slowest


def main(checkpoints: list[str]) -> None:
    print_hardware()
    for_accuracy, rows = willow_sample(1000), []
    for name in ("otgm-willow", *checkpoints, *CLASSIC_SOLVERS):
        matcher, noise, cut = named(name), noise_of(name), FURTHER_CUT.get(name, 1)
        test = willow_sample(PAIRS // cut)
        if not noise.counts:
            noise = paper_noise(
                certifier_of(matcher), willow_sample(SEARCH_PAIRS // cut, "val"), SEARCH_SAMPLES
            )
        score = 100 * accuracy(matcher, for_accuracy)
        baseline = certified_columns([matcher], test, DefaultNoise.fixed(0.5), OPTIONS)[3:]
        started = time.process_time()
        searched = certified_columns([matcher], test, noise, OPTIONS)[3:]
        each = (time.process_time() - started) / len(test)
        acrs = (" / ".join(f"{acr:.1f}" for acr in three) for three in (searched, baseline))
        rows.append((Path(name).stem, score, len(test), noise.sigma(10), noise.correlation, *acrs, each))
        print(*rows[-1], file=sys.stderr)
    header("", "accuracy, %", "pairs", "sigma", "b", "ACR, CR-OSRS", "ACR, RS-GM", "CPU s per certificate")
    for cells in rows:
        row(*cells)
    print(f"\nPlain assignment on the same pairs: {100 * accuracy(named('assignment'), for_accuracy):.2f} %")


if __name__ == "__main__":
    main(sys.argv[1:])

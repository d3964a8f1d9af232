"""How large the certificates are: keypoint noise, dense points, early stopping and pixel noise."""

from dataclasses import replace
from statistics import mean, median

from benchmarks.data import animal_warps, willow_sample
from benchmarks.matchers import CERTIFIED_COLUMNS, certified_columns, named, noise_of
from benchmarks.report import header, print_hardware, row
from certmatch_models.certify.samplers import pixel_sampler
from certmatch_models.certify.smoothing import Smoothing
from certmatch_models.evaluation.scores import certify_pair, certify_pairs, run
from certmatch_models.matchers.protocol import PixelMatcher

DENSE_EVERY = 8


def keypoints() -> None:
    header("100 Willow test pairs", "sigma", "b", *CERTIFIED_COLUMNS)
    for name in ("otgm-willow", "otgm", "transport"):
        noise = noise_of(name)
        row(
            name,
            noise.sigma(10),
            noise.correlation,
            *certified_columns([named(name)], willow_sample(), noise, Smoothing()),
        )


def dense() -> None:
    pairs, noise = animal_warps(100)[::DENSE_EVERY], noise_of("otgm")
    share = mean(one.certified_and_right for one in certify_pairs(named("otgm"), pairs, noise, Smoothing()))
    print(
        f"\notgm, {len(pairs)} warps of 100 corners, sigma {noise.sigma(100):.2f}: "
        f"{share:.1%} certified and right"
    )


def early_stopping() -> None:
    matcher, noise, used, reached = named("otgm"), noise_of("otgm"), [], 0
    for index, full in enumerate(certify_pairs(matcher, willow_sample(), noise, Smoothing())):
        if radius := full.evidence.headline().radius:
            early = certify_pair(
                matcher, full.pair, noise, replace(Smoothing(), target=radius / 2), 1000 + index
            )
            used.append(early.evidence.samples + early.evidence.smoothing.selection_samples)
            reached += early.evidence.stopped_because == "target_certified"
    print(
        f"\notgm, half the full radius as target: median {median(used):g} samples; "
        f"{reached} of {len(used)} reach it"
    )


def pixels() -> None:
    matcher, sigma, radii = named("otgm"), noise_of("otgm").pixel_sigma, []
    assert isinstance(matcher, PixelMatcher)
    for seed, pair in enumerate(willow_sample(10)):
        sampler = pixel_sampler(matcher, (pair.a, pair.b), (pair.points_a, pair.points_b), sigma, seed)
        evidence = run(sampler, Smoothing(100, 10))
        if radius := evidence.headline().radius:
            radii.append((sigma * radius, (evidence.core == pair.truth.numpy()).all()))
    right = [radius for radius, is_right in radii if is_right]
    print(f"\notgm, pixel sigma {sigma}, k = 100: {len(radii)} of 10 certified, {len(right)} of them right")
    print(f"mean radius over all ten: {sum(right) / 10:.2f}")


if __name__ == "__main__":
    print_hardware()
    for part in (keypoints, early_stopping, dense, pixels):
        part()

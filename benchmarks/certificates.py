"""How large the certificates are: keypoint noise, dense points, early stopping and pixel noise."""

from statistics import mean, median

from benchmarks.data import animal_warps, willow_sample
from benchmarks.matchers import CERTIFIED_COLUMNS, certified_columns, certifier_named, named, noise_of
from benchmarks.report import header, print_hardware, row
from certmatch.request import Noise, Options
from certmatch_models.certify.smoothing import joint_radius
from certmatch_models.training.evaluation.scores import certify_pairs

DENSE_EVERY = 8


def keypoints() -> None:
    header("100 Willow test pairs", "sigma", "b", *CERTIFIED_COLUMNS)
    for name in ("otgm-willow", "otgm", "transport"):
        noise = noise_of(name)
        row(
            name,
            noise.sigma(10),
            noise.correlation,
            *certified_columns([named(name)], willow_sample(), noise, Options()),
        )


def dense() -> None:
    pairs, noise = animal_warps(100)[::DENSE_EVERY], noise_of("otgm")
    share = mean(one.certified_and_right for one in certify_pairs(certifier_named("otgm"), pairs, Options()))
    print(
        f"\notgm, {len(pairs)} warps of 100 corners, sigma {noise.sigma(100):.2f}: "
        f"{share:.1%} certified and right"
    )


def early_stopping() -> None:
    certifier, used, reached = certifier_named("otgm"), [], 0
    for index, full in enumerate(certify_pairs(certifier, willow_sample(), Options())):
        if radius := full.evidence.headline().radius:
            target = joint_radius(radius / 2, full.noises)
            early = certifier(full.pair, Options(target_radius=target, seed=1000 + index))
            used.append(early.evidence.samples + early.evidence.smoothing.selection_samples)
            reached += early.evidence.stopped_because == "target_certified"
    print(
        f"\notgm, half the full radius as target: median {median(used):g} samples; "
        f"{reached} of {len(used)} reach it"
    )


def pixels() -> None:
    certifier, sigma, radii = certifier_named("otgm"), noise_of("otgm").pixel_sigma, []
    for one in certify_pairs(certifier, willow_sample(10), Options(noise=Noise(on="pixels"), samples=100)):
        if radius := one.evidence.headline().radius:
            radii.append((sigma * radius, one.core_is_right))
    right = [radius for radius, is_right in radii if is_right]
    print(f"\notgm, pixel sigma {sigma}, k = 100: {len(radii)} of 10 certified, {len(right)} of them right")
    print(f"mean radius over all ten: {sum(right) / 10:.2f}")


if __name__ == "__main__":
    print_hardware()
    for part in (keypoints, early_stopping, dense, pixels):
        part()

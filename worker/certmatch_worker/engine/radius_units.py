"""For each kind of noise, what the unitless certified radius R means in the caller's units."""

from dataclasses import dataclass

from certmatch.result import NoiseUsed, Radii, Radius, SampledSize, SideRadii
from certmatch_models.certify.noise import NoisePair
from certmatch_models.certify.radii import marginal_radii, sampled_size
from certmatch_models.certify.smoothing import joint_radius, per_point_radius


@dataclass(frozen=True)
class KeypointUnits:
    noises: NoisePair
    seed: int

    def noise(self) -> NoiseUsed:
        a, b = self.noises
        return NoiseUsed(on="keypoints", sigma=(a.sigma, b.sigma), correlation=a.correlation, unit="px")

    def radii(self, radius: float) -> Radii:
        a, b = (SideRadii(**vars(marginal_radii(radius, noise))) for noise in self.noises)
        return Radii(
            a=a, b=b, joint=joint_radius(radius, self.noises), per_point=per_point_radius(radius, self.noises)
        )

    def sampled(self, radius: float) -> list[SampledSize]:
        shares = sampled_size(radius, self.noises, self.seed)
        return [SampledSize(half_width_sigmas=width, fraction=share) for width, share in shares.items()]


@dataclass(frozen=True)
class PixelUnits:
    sigma: float
    crop_size: int

    def noise(self) -> NoiseUsed:
        unit = f"RGB in [0, 1] of the box resized to {self.crop_size} x {self.crop_size}"
        return NoiseUsed(on="pixels", sigma=(self.sigma, self.sigma), correlation=0, unit=unit)

    def radii(self, radius: float) -> Radii:
        side = SideRadii(lower=self.sigma * radius, upper=self.sigma * radius, volume=None)
        return Radii(a=side, b=side, joint=side.lower, per_point=None)

    def sampled(self, radius: float) -> list[SampledSize]:
        return []


RadiusUnits = KeypointUnits | PixelUnits


def guaranteed(units: RadiusUnits, radius: float | None) -> Radius | None:
    """Only the radii that are guarantees, as a match or a subspace lists them."""
    if radius is None:
        return None
    radii = units.radii(radius)
    return Radius(a=radii.a.lower, b=radii.b.lower, joint=radii.joint, per_point=radii.per_point)

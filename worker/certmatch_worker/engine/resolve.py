"""The first step: from what was asked to a plan in which nothing is left to choose."""

from dataclasses import dataclass

from torch import Tensor

from certmatch.request import Noise, Options
from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.certify.noise import NoisePair, PointNoise
from certmatch_models.certify.samplers import (
    Sampler,
    noiseless_sampler,
    pixel_sampler,
)
from certmatch_models.certify.smoothing import Smoothing, keypoint_sampler
from certmatch_models.devices import selection
from certmatch_models.features.view import View
from certmatch_models.matchers.prepared import Prepared, prepared_by
from certmatch_models.matchers.protocol import Matcher, takes_crops
from certmatch_worker.engine.radius_units import KeypointUnits, PixelUnits, RadiusUnits
from certmatch_worker.seeds import seed_for

ROWS_FOR_MANY_POINTS = 50  # of the table of subspaces
BYTES_PER_CROP_PIXEL = 512


@dataclass(frozen=True)
class Inputs:
    """Two views, and their points (n, 2) and (m, 2) in each image's pixels."""

    views: tuple[View, View]
    points: tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Plan:
    sampler: Sampler  # the matcher, under the noise and the seed
    smoothing: Smoothing  # how many samples, and when to stop
    batch_size: int
    seed: int = 0
    units: RadiusUnits | None = None  # the noise, and the units of its radii; None where there is no noise
    matches_nothing: bool = False  # whatever the points
    is_quick: bool = False  # a batch surely takes well under a second


def on_pixels(options: Options) -> bool:
    return options.noise.on == "pixels" and options.samples > 0


def resolve(
    options: Options,
    inputs: Inputs,
    matcher: Matcher,
    default_noise: DefaultNoise,
    batch_size: int | None = None,
    memory_budget: int | None = None,
    prepared: Prepared | None = None,
) -> Plan:
    """Until the count is over, the points reach the matcher only through the sampler. `prepared` is the
    matcher on these images, if it has met them already."""
    seed, partial, views, points = seed_for(options), options.allow_unmatched, inputs.views, inputs.points
    prepared = prepared or prepared_by(matcher, views, partial, on_pixels(options))
    if not options.samples:
        # The one selection sample is the plain match, and it alone makes the core.
        plain = Smoothing(samples=0, selection_samples=1, partial=True)
        return Plan(
            noiseless_sampler(prepared, points), plain, 1, seed, matches_nothing=prepared.matches_nothing
        )

    counts, device = (len(points[0]), len(points[1])), points[0].device
    budget = memory_budget or selection.memory_budget(device)
    fitting = prepared.batch_size(*counts, device, budget)
    units: RadiusUnits
    if on_pixels(options):
        if not takes_crops(matcher):
            raise ValueError(
                "noise on pixels needs a matcher with `match_crops`, and `crop_size` as a whole number"
            )
        assert not isinstance(options.noise.sigma, tuple)
        units = PixelUnits(options.noise.sigma or default_noise.pixel_sigma, matcher.crop_size)
        # `prepared` is not used, since the clean images are what this matcher must not see.
        sampler = pixel_sampler(
            lambda a, b, at_a, at_b: matcher.match_crops(a, b, at_a, at_b, partial),
            units.crop_size,
            views,
            points,
            units.sigma,
            seed,
        )
        fitting = min(fitting, max(budget // (2 * units.crop_size**2 * BYTES_PER_CROP_PIXEL), 1))
    else:
        units = KeypointUnits(_point_noises(options.noise, default_noise, views, counts), seed)
        sampler = keypoint_sampler(prepared, points, units.noises, seed)

    has_points = all(map(len, points))  # a blank image has none to detect
    target = options.target_radius / units.radii(1).joint if options.target_radius and has_points else None
    rows = ROWS_FOR_MANY_POINTS if prepared.is_linear else None
    smoothing = Smoothing(
        options.samples, options.selection, options.alpha, options.similarity, partial, target, rows
    )
    is_quick = prepared.is_quick and not (batch_size or memory_budget)
    return Plan(sampler, smoothing, batch_size or fitting, seed, units, prepared.matches_nothing, is_quick)


def _point_noises(
    asked: Noise, default: DefaultNoise, views: tuple[View, View], counts: tuple[int, int]
) -> NoisePair:
    """From the request, the model, the boxes and the point counts: never from where the points lie."""
    sigmas = asked.sigma if isinstance(asked.sigma, tuple) else (asked.sigma, asked.sigma)
    correlation = default.correlation if asked.correlation is None else asked.correlation
    a, b = (
        PointNoise(sigma or default.sigma(max(counts), view.extent), correlation, count)
        for sigma, view, count in zip(sigmas, views, counts, strict=True)
    )
    return a, b

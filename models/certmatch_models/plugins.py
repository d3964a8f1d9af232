"""All that a plug-in imports; docs/matchers.md explains it."""

from certmatch_models.catalogue.default_noise import DefaultNoise
from certmatch_models.features.view import View
from certmatch_models.matchers.pairwise import pairwise
from certmatch_models.matchers.protocol import UNMATCHED, Judgement, Matcher, PixelMatcher

__all__ = ["UNMATCHED", "DefaultNoise", "Judgement", "Matcher", "PixelMatcher", "View", "pairwise"]

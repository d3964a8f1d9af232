"""Release 0.1's import for plug-ins. New ones use `certmatch_models.plugins`.

This folder must never get an `__init__.py`: without one it yields to a user's own package `models`.
"""

from certmatch_models.features.view import Box, View
from certmatch_models.matchers.protocol import UNMATCHED, Matcher, MatchPoints, PixelMatcher

__all__ = ["UNMATCHED", "Box", "MatchPoints", "Matcher", "PixelMatcher", "View"]

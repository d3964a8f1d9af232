"""Release 0.1's import for plug-ins. New ones use `certmatch_models.plugins`."""

from certmatch_models.catalogue.default_noise import DefaultNoise

__all__ = ["DefaultNoise"]

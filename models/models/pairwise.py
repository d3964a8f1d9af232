"""Release 0.1's import for plug-ins. New ones use `certmatch_models.plugins`."""

from certmatch_models.matchers.pairwise import PairFunction, pairwise

__all__ = ["PairFunction", "pairwise"]

from secrets import randbelow

from certmatch.request import Options


def seed_for(options: Options) -> int:
    """The caller's, or one that nobody can foresee: a known seed voids the certificate."""
    return randbelow(2**53) if options.seed is None else options.seed

import secrets

from certmatch.request import Options


def seed_for(options: Options) -> int:
    """The caller's, or one that nobody can foresee: a known seed voids the certificate."""
    return secrets.randbelow(2**53) if options.seed is None else options.seed

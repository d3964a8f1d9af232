"""What the client's commands and the service's share."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

AddCommand = Callable[..., ArgumentParser]
"""Takes a name, a summary and perhaps an epilog."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("must be at least 1")
    return int(text)

"""The `certmatch` command. A subcommand's module is imported only when it runs, so `--help` is quick."""

import sys
from importlib import import_module
from io import TextIOWrapper

from certmatch.cli.parser import build_parser
from certmatch.errors import ServiceError

CERTIFIED, ERROR, ABSTAINED = 0, 1, 3  # argparse takes 2


def main(argv: list[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may not fit the terminal's encoding
    try:
        if sys.platform not in (platforms := getattr(arguments, "platforms", {sys.platform: ""})):
            raise ValueError(f"`{arguments.command}` runs only on {' and '.join(platforms.values())}")
        return import_module(f"{arguments.package}.{arguments.command}").run(arguments) or 0
    except (ValueError, OSError, ServiceError) as error:
        print(f"certmatch: {error}", file=sys.stderr)
        return ERROR
    except KeyboardInterrupt:
        return 130

"""The service's own commands, which `certmatch.cli` finds and runs."""

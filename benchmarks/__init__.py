"""Targets, measured side by side in one run. docs/benchmarks.md has the commands and the figures."""

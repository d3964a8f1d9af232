"""Keeps jobs (`jobs`, `stores`), runs them (`scheduling`, `processes`) and computes results (`engine`)."""

from importlib.metadata import version

RELEASE = version("certmatch-service")  # read once: an upgrade on disk does not change a running process

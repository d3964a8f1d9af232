"""Processes in which callers' files are read and drawn: capped in time and memory, and quick to end."""

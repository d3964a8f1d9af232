"""Accuracy and speed, side by side with peers. docs/benchmarks.md and docs/speed.md have the figures."""

"""Speed and accuracy, side by side with peers. docs/benchmarks.md has the commands and the figures."""

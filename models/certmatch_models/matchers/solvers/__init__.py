"""The solvers that CR-OSRS certifies beside ours. docs/matchers.md says how each differs from its paper."""

"""The device, CUDA graphs, and what the CPU's kernels are built from."""

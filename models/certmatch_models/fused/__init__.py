"""CPU kernels, which Numba compiles on first use. They need no C compiler."""

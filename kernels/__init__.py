"""numba kernels: arrays in, arrays out, no I/O and no configuration."""

"""The host's processors: explicit SIMD through Numba, on one thread pool."""

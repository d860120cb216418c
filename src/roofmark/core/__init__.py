"""Records, the sampling loop, statistics and scoring. Only `verify` imports NumPy."""

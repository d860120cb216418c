"""Records, sampling, statistics and scoring. Only `arrays` and `verify` use NumPy."""

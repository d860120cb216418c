"""The roof kernels of the CPU back end."""

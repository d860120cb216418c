"""One folder a workload. No workload imports another."""

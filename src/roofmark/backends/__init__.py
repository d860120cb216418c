"""Memory, compilation, launch and clock for each kind of device. Knows no workload."""

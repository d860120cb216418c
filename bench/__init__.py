"""roofmark beside its peers, as tables of ratios. Run it with `make bench`."""

"""Runs cases in worker processes, beside the probes of their roofs."""

"""Measure how fast a machine is, and how close real kernels get."""

from roofmark.backends.discovery import devices
from roofmark.core.errors import InputError
from roofmark.core.results import Result, Run
from roofmark.core.runfile import load
from roofmark.core.version import __version__

__all__ = ["InputError", "Result", "Run", "__version__", "devices", "load"]

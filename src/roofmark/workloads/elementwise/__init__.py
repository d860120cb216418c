"""Elementwise operations on arrays."""

from roofmark.workloads.elementwise.api import add

__all__ = ["add"]

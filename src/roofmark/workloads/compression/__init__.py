"""Compressing batches of independent chunks."""

from roofmark.workloads.compression.api import decode, encode
from roofmark.workloads.compression.batch import Batch

__all__ = ["Batch", "decode", "encode"]

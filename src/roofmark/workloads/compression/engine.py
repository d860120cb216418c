"""What a codec library must offer: one pass over a batch, in either direction."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from roofmark.workloads.compression.batch import Batch

LZ4_FIRST_HIGH_LEVEL = 3  # As in the lz4 program.


class Engine(Protocol):
    """`target.sizes` is the room for each chunk. `written` gets its size, or a negative number."""

    @property
    def library(self) -> str: ...

    def encode(
        self, source: Batch, target: Batch, written: NDArray[np.int64], level: int
    ) -> None: ...

    def decode(self, source: Batch, target: Batch, written: NDArray[np.int64]) -> None: ...


def lz4_acceleration(level: int) -> int:
    """`lz4 --fast=N` is level -N."""
    return 1 - level if level < 0 else 1

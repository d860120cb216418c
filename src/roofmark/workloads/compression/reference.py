"""Checking a codec's output, byte for byte, with a library other than the one that made it."""

import numpy as np
from numpy.typing import NDArray

from roofmark.core.errors import WrongResultError
from roofmark.core.verify import expect
from roofmark.workloads.compression.batch import Batch
from roofmark.workloads.compression.engine import Engine

_GROUP_BYTES = 1 << 22


def check_plain(output: Batch, written: NDArray[np.int64], original: Batch, first: int = 0) -> None:
    expect(written, original.sizes, what="the list of chunk sizes", first=first)
    for number, (actual, expected) in enumerate(zip(output, original, strict=True), first):
        if actual.tobytes() != expected.tobytes():
            raise WrongResultError(f"wrong result: chunk {number} differs from the original")


def check_packed(room: Batch, written: NDArray[np.int64], original: Batch, judge: Engine) -> None:
    """Decode a few chunks at a time, so that the check needs no second copy of the input."""
    if (wrong := (written <= 0) | (written > room.sizes)).any():
        raise WrongResultError(f"wrong result: chunk {np.argmax(wrong)} was not compressed")
    packed = Batch(room.buffer, room.offsets, written)
    step = max(1, _GROUP_BYTES * len(original) // original.nbytes)
    for first in range(0, len(original), step):
        expected = original[first : first + step]
        decoded, sizes = Batch._allocate(expected.sizes), np.empty(len(expected), np.int64)
        judge.decode(packed[first : first + step], decoded, sizes)
        check_plain(decoded, sizes, expected, first)

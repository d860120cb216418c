"""The public `encode` and `decode`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofmark.backends.cpu import pool
from roofmark.core.errors import InputError
from roofmark.workloads.compression import codecs, system
from roofmark.workloads.compression.batch import Batch, counts
from roofmark.workloads.compression.engine import Engine

_GRAIN_BYTES = 1 << 15


def encode(
    chunks: Iterable[Any],
    codec: str,
    level: int | None = None,
    type: str | None = None,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> Batch:
    """Compress each chunk on its own: to a raw LZ4 block, or to a Zstandard frame.

    The default level is 1. `type` is for codecs that work on typed values, which these are not.
    """
    threads = pool.thread_count(threads, device)
    found = codecs.find(codec)
    level = found.check_level(level)
    if type is not None:
        raise InputError(f"{found.name} works on bytes and takes no type")
    source = Batch._of(chunks)
    check_chunk_sizes(source.sizes)
    target = Batch._allocate(found.bound(source.sizes))
    written = np.empty(len(source), np.int64)
    engine(found.name, parts_for(source, threads)).encode(source, target, written, level)
    if (written < 0).any():
        raise MemoryError(f"{found.name} could not compress chunk {np.argmin(written)}")
    return Batch(target.buffer, target.offsets, written)


def decode(
    packed: Iterable[Any],
    codec: str,
    sizes: ArrayLike | None = None,
    *,
    device: str = "cpu",
    threads: int | None = None,
) -> Batch:
    """Decompress each chunk. Passing the exact decoded `sizes` saves a pass over LZ4 blocks."""
    threads = pool.thread_count(threads, device)
    found = codecs.find(codec)
    source = Batch._of(packed)
    check_chunk_sizes(source.sizes, int(found.bound(np.array([codecs.MAX_CHUNK_BYTES]))[0]))
    expected = found.decoded_sizes(source) if sizes is None else counts(sizes, "sizes")
    if len(expected) != len(source):
        raise InputError(f"there are {len(source)} chunks and {len(expected)} sizes")
    _refuse((expected < 0) | (source.sizes == 0), f"is cut short, corrupt or not {found.name}")
    check_chunk_sizes(expected)
    target = Batch._allocate(expected)
    written = np.empty(len(source), np.int64)
    engine(found.name, parts_for(target, threads)).decode(source, target, written)
    other_cause = "" if sizes is None else ", or is not of the size given"
    _refuse(written != expected, f"is cut short, corrupt or not {found.name}{other_cause}")
    return target


def engine(codec: str, threads: int) -> Engine:
    if library := system.load(codec):
        return system.SystemEngine(codec, library, threads)
    from roofmark.workloads.compression.wheel import WheelEngine

    return WheelEngine(codec, threads)


def parts_for(plain: Batch, threads: int) -> int:
    return pool.parts_for(plain.nbytes, _GRAIN_BYTES, min(threads, len(plain)))


def check_chunk_sizes(sizes: NDArray[np.int64], limit: int = codecs.MAX_CHUNK_BYTES) -> None:
    _refuse(sizes > limit, f"is larger than the limit of {limit} bytes; use smaller chunks")


def _refuse(wrong: NDArray[np.bool], problem: str) -> None:
    if wrong.any():
        raise InputError(f"chunk {np.argmax(wrong)} {problem}")

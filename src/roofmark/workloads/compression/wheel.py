"""The cramjam wheel, called once a chunk: the engine where the system lacks a codec's library."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cramjam
import numpy as np
from numpy.typing import NDArray

from roofmark.workloads.compression.batch import Batch
from roofmark.workloads.compression.engine import LZ4_FIRST_HIGH_LEVEL, lz4_acceleration

Convert = Callable[[memoryview, memoryview], int]
_SLICES_PER_THREAD = 8


class WheelEngine:
    """Its calls need the GIL to start, so they run on Python threads and not on the pool."""

    library = f"cramjam {cramjam.__version__}"

    def __init__(self, codec: str, threads: int) -> None:
        self._codec, self._threads = codec, threads
        self._executor = ThreadPoolExecutor(threads)

    def encode(self, source: Batch, target: Batch, written: NDArray[np.int64], level: int) -> None:
        high = level >= LZ4_FIRST_HIGH_LEVEL
        mode = (
            ("high_compression", None, level) if high else ("fast", lz4_acceleration(level), None)
        )
        converters: dict[str, Convert] = {
            "lz4": lambda chunk, room: cramjam.lz4.compress_block_into(chunk, room, *mode, False),
            "zstd": lambda chunk, room: cramjam.zstd.compress_into(chunk, room, level),
        }
        self._run(converters[self._codec], source, target, written)

    def decode(self, source: Batch, target: Batch, written: NDArray[np.int64]) -> None:
        converters: dict[str, Convert] = {
            "lz4": lambda chunk, room: cramjam.lz4.decompress_block_into(chunk, room, len(room)),
            "zstd": cramjam.zstd.decompress_into,
        }
        self._run(converters[self._codec], source, target, written)

    def _run(
        self, convert: Convert, source: Batch, target: Batch, written: NDArray[np.int64]
    ) -> None:
        step = len(source) // (self._threads * _SLICES_PER_THREAD) + 1

        def convert_slice(first: int) -> None:
            pairs = zip(source[first : first + step], target[first : first + step], strict=True)
            for number, (chunk, room) in enumerate(pairs, first):
                try:
                    written[number] = convert(chunk, room)
                except (cramjam.CompressionError, cramjam.DecompressionError):
                    written[number] = -1

        each = map if self._threads == 1 else self._executor.map
        list(each(convert_slice, range(0, len(source), step)))

"""The system's liblz4 and libzstd, driven from a compiled loop with no Python between chunks."""

import ctypes
import ctypes.util
import functools
import weakref
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from roofmark.backends.cpu import jit, pool
from roofmark.backends.cpu.native import address, atomic, call_c
from roofmark.workloads.compression.batch import Batch
from roofmark.workloads.compression.engine import LZ4_FIRST_HIGH_LEVEL, lz4_acceleration

# Chunks cost unequal time, so threads claim them as they go, up to this many bytes at once.
_CLAIM_BYTES = 1 << 18
_CLAIMS_PER_PART = 64


@jit.inline
def _lz4_compress(function: int, context: int, source: Any, target: Any, level: int) -> Any:
    sizes = np.int32(source[1]), np.int32(target[1]), np.int32(level)
    size = call_c(types.int32, function, (source[0], target[0], sizes[0], sizes[1], sizes[2]))
    return size if size > 0 else -1


@jit.inline
def _lz4_decompress(function: int, context: int, source: Any, target: Any, level: int) -> Any:
    arguments = source[0], target[0], np.int32(source[1]), np.int32(target[1])
    return call_c(types.int32, function, arguments)


# Zstandard returns a size_t whose errors, read as signed, are small negative numbers.
@jit.inline
def _zstd_compress(function: int, context: int, source: Any, target: Any, level: int) -> Any:
    arguments = context, target[0], target[1], source[0], source[1], np.int32(level)
    return call_c(types.int64, function, arguments)


@jit.inline
def _zstd_decompress(function: int, context: int, source: Any, target: Any, level: int) -> Any:
    return call_c(types.int64, function, (context, target[0], target[1], source[0], source[1]))


@functools.cache
def _batch_loop(convert: jit.Function) -> pool.ParallelKernel:
    positions = jit.reads(np.int64)

    @pool.parallel(
        types.Tuple((jit.reads(np.uint8), positions, positions)),
        types.Tuple((jit.writes(np.uint8), positions, positions)),
        jit.writes(np.int64), types.int64, positions, types.int64, jit.writes(np.int64),
        types.int64,
    )  # fmt: skip
    def each_chunk(
        part: int, parts: int, source: Any, target: Any, written: Any, function: int,
        contexts: Any, level: int, claimed: Any, claim: int,
    ) -> None:  # fmt: skip
        while True:
            first = atomic("add", claimed, 0, claim)
            if first >= len(written):
                return
            for i in range(first, min(first + claim, len(written))):
                chunk = address(source[0], source[1][i]), source[2][i]
                room = address(target[0], target[1][i]), target[2][i]
                written[i] = convert(function, contexts[part], chunk, room, level)

    return each_chunk


@functools.cache
def load(codec: str) -> ctypes.CDLL | None:
    """The codec's shared library, if the system has it."""
    try:
        return ctypes.CDLL(f"lib{codec}.so.1")
    except OSError:
        path = ctypes.util.find_library(codec)
        return ctypes.CDLL(path) if path else None


class SystemEngine:
    """Keeps a context for each thread, so one engine serves one caller at a time."""

    def __init__(self, codec: str, library: ctypes.CDLL, threads: int) -> None:
        self._codec, self._library, self._threads = codec, library, threads
        self._contexts: dict[str, NDArray[np.int64]] = {}

    @property
    def library(self) -> str:
        number = self._library[f"{self._codec.upper()}_versionNumber"]()
        return f"lib{self._codec} {number // 10000}.{number // 100 % 100}.{number % 100}"

    def encode(self, source: Batch, target: Batch, written: NDArray[np.int64], level: int) -> None:
        batches = source, target, written
        if self._codec == "zstd":
            self._run(_zstd_compress, "ZSTD_compressCCtx", "CCtx", level, *batches)
        elif level >= LZ4_FIRST_HIGH_LEVEL:
            self._run(_lz4_compress, "LZ4_compress_HC", "", level, *batches)
        else:
            self._run(_lz4_compress, "LZ4_compress_fast", "", lz4_acceleration(level), *batches)

    def decode(self, source: Batch, target: Batch, written: NDArray[np.int64]) -> None:
        if self._codec == "zstd":
            self._run(_zstd_decompress, "ZSTD_decompressDCtx", "DCtx", 0, source, target, written)
        else:
            self._run(_lz4_decompress, "LZ4_decompress_safe", "", 0, source, target, written)

    def _run(
        self, convert: jit.Function, name: str, context_kind: str, level: int,
        source: Batch, target: Batch, written: NDArray[np.int64],
    ) -> None:  # fmt: skip
        if context_kind not in self._contexts:
            self._contexts[context_kind] = self._new_contexts(context_kind)
        count, span_bytes = len(source), max(1, len(target.buffer))
        claim = min(_CLAIM_BYTES * count // span_bytes, count // (_CLAIMS_PER_PART * self._threads))
        _batch_loop(convert)(
            self._threads,
            (source.buffer, source.offsets, source.sizes),
            (target.buffer, target.offsets, target.sizes),
            written,
            ctypes.cast(getattr(self._library, name), ctypes.c_void_p).value,
            self._contexts[context_kind],
            level,
            np.zeros(1, np.int64),
            max(1, claim),
        )

    def _new_contexts(self, kind: str) -> NDArray[np.int64]:
        contexts = np.zeros(self._threads, np.int64)
        if kind:
            create, free = (self._library[f"ZSTD_{verb}{kind}"] for verb in ("create", "free"))
            create.restype = ctypes.c_void_p
            for thread in range(self._threads):
                if not (context := create()):
                    raise MemoryError("libzstd could not allocate a context")
                weakref.finalize(self, free, ctypes.c_void_p(context)).atexit = False
                contexts[thread] = context
        return contexts

"""What each format allows, and how large a chunk is on either side of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.backends import host
from roofmark.backends.cpu import jit
from roofmark.core.errors import InputError
from roofmark.workloads.compression.batch import Batch

Sizes = NDArray[np.int64]
DEFAULT_LEVEL = 1
MAX_CHUNK_BYTES = 0x7E00_0000  # LZ4_MAX_INPUT_SIZE; we hold every codec to it.
INVALID, UNDECLARED = -1, -2
_ZSTD_MAGIC = 0xFD2FB528
_ZSTD_BLOCK_BYTES = 1 << 17


@dataclass(frozen=True)
class Codec:
    name: str
    levels: range  # Negative levels are faster and looser. 0 is not a level.
    bound: Callable[[Sizes], Sizes]
    decoded_sizes: Callable[[Batch], Sizes]  # INVALID where a chunk is no stream of this format.

    def has_level(self, level: object) -> bool:
        return isinstance(level, int | np.integer) and level != 0 and int(level) in self.levels

    def check_level(self, level: int | None) -> int:
        if level is not None and not self.has_level(level):
            raise InputError(
                f"{self.name} has no level {level!r}; use 1 to {self.levels[-1]}, "
                f"or -1 to {self.levels[0]} for more speed"
            )
        return DEFAULT_LEVEL if level is None else int(level)


def find(name: str) -> Codec:
    if not isinstance(name, str) or name.lower() not in CODECS:
        raise InputError(f"no codec {name!r}; choose from {', '.join(CODECS)}")
    return CODECS[name.lower()]


@jit.inline
def _lz4_length(data: Any, at: int, stop: int, length: int) -> tuple[int, int]:
    """A 4-bit length of 15 goes on through bytes of 255. Returns past `stop` if it is cut short."""
    more = length == 15
    while more:
        if at >= stop:
            return stop + 1, 0
        length += data[at]
        more = data[at] == 255
        at += 1
    return at, length


@jit.inline
def _lz4_size(data: Any, at: int, stop: int) -> Any:
    """A raw block declares no size, so walk its sequences and add up their lengths."""
    size = 0
    while at < stop:
        token = np.int64(data[at])
        at, literals = _lz4_length(data, at + 1, stop, int(token >> 4))
        at, size = at + literals, size + literals
        if at == stop:
            return size
        if at + 2 > stop or not 0 < _little_endian(data, at, 2) <= size:
            break
        at, matched = _lz4_length(data, at + 2, stop, int(token & 15))
        size += matched + 4
    return INVALID


@jit.inline
def _zstd_size(data: Any, at: int, stop: int) -> int:
    """The size that a chunk of exactly one frame declares (RFC 8878, 3.1.1)."""
    if stop - at < 8:
        return INVALID
    if _little_endian(data, at, 4) != _ZSTD_MAGIC:
        return (
            UNDECLARED if _little_endian(data, at, 4) >> 4 == 0x184D2A5 else INVALID
        )  # Skippable.
    descriptor = _little_endian(data, at + 4, 1)
    single_segment = descriptor >> 5 & 1
    size_bytes = 1 << (descriptor >> 6) if descriptor >> 6 else single_segment
    at += 5 + (1 - single_segment) + ((1 << (descriptor & 3)) >> 1)
    if at + size_bytes > stop:
        return INVALID
    size: int = _little_endian(data, at, size_bytes) + (256 if size_bytes == 2 else 0)
    at += size_bytes
    most, last = 0, False
    while not last:
        if at + 3 > stop:
            return INVALID
        block = _little_endian(data, at, 3)
        last, run_length = block & 1 == 1, block >> 1 & 3 == 1
        at += 3 + (1 if run_length else block >> 3)
        most += _ZSTD_BLOCK_BYTES
    at += descriptor & 4  # The checksum.
    if at > stop or not 0 <= size <= most:
        return INVALID
    return size if size_bytes and at == stop else UNDECLARED


@jit.inline
def _little_endian(data: Any, at: int, count: int) -> Any:
    value = np.int64(0)
    for byte in range(count):
        value |= np.int64(data[at + byte]) << 8 * byte
    return value


def _scanner(size_of: jit.Function) -> Callable[[Batch], Sizes]:
    positions = jit.reads(np.int64)

    @jit.kernel(jit.reads(np.uint8), positions, positions, jit.writes(np.int64))
    def scan(data: Any, offsets: Any, sizes: Any, found: Any) -> None:
        for chunk in range(len(sizes)):
            found[chunk] = size_of(data, offsets[chunk], offsets[chunk] + sizes[chunk])

    def decoded_sizes(packed: Batch) -> Sizes:
        found = np.empty(len(packed), np.int64)
        scan(packed.buffer, packed.offsets, packed.sizes, found)
        for chunk in np.flatnonzero(found == UNDECLARED).tolist():
            found[chunk] = _zstd_size_by_decoding(packed[chunk])
        return found

    return decoded_sizes


def _zstd_size_by_decoding(chunk: memoryview) -> int:
    """Streaming encoders declare no size: decode into ever more room until it is enough."""
    import cramjam

    room = 16 * len(chunk)
    while room <= 2 * MAX_CHUNK_BYTES:
        host.require(room, "sizing a zstd chunk")
        try:
            return int(cramjam.zstd.decompress_into(chunk, np.empty(room, np.uint8)))
        except cramjam.DecompressionError:
            if room > len(chunk) * _ZSTD_BLOCK_BYTES // 4:  # No block is shorter than 4 bytes.
                break
        room *= 2
    return INVALID


CODECS = {
    "lz4": Codec("lz4", range(-65536, 13), lambda n: n + n // 255 + 16, _scanner(_lz4_size)),
    "zstd": Codec("zstd", range(-131072, 23), lambda n: n + n // 256 + 64, _scanner(_zstd_size)),
}

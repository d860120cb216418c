"""Checking a codec's output byte for byte, and with a decoder other than its own."""

import gzip
import io
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.core.errors import WrongResultError, describe
from roofmark.core.verify import expect
from roofmark.workloads.compression import loop, sizing
from roofmark.workloads.compression.batch import Batch
from roofmark.workloads.compression.engine import Conversion, Engine

_SAMPLE_BYTES = 1 << 20
_SAMPLE_CHUNKS = 256
# cramjam does not start on a frame from `zstd --long=28` or above. We write none.
_WINDOW_TOO_LARGE = "Frame requires too much memory"


def check_plain(decoded: Conversion, original: Batch, threads: int, first: int = 0) -> None:
    expect(decoded.written, original.sizes, what="the list of chunk sizes", first=first)
    for number in loop.differing(original, decoded.room, threads)[:1]:
        raise WrongResultError(f"wrong result: chunk {first + number} differs from the original")


def packed_output(encoded: Conversion) -> Batch:
    if (wrong := (encoded.written <= 0) | (encoded.written > encoded.room.sizes)).any():
        raise WrongResultError(f"wrong result: chunk {np.argmax(wrong)} was not compressed")
    return encoded.output


def check_packed(packed: Batch, original: Batch, judge: Engine, threads: int) -> None:
    """Decode some chunks at a time, so that the check needs no second copy of the input."""
    for group in sizing.groups(original.sizes):
        decoded = judge.decoder(packed[group], Batch._allocate(original.sizes[group]))
        decoded.run()
        check_plain(decoded, original[group], threads, group.start)


def check_sample(codec: str, packed: Batch, original: Batch) -> None:
    """Evenly spread chunks go to a decoder that is called from Python."""
    count = min(len(original) * _SAMPLE_BYTES // max(1, original.nbytes) + 1, _SAMPLE_CHUNKS)
    for number in np.unique(np.linspace(0, len(original) - 1, count, dtype=int)).tolist():
        try:
            decoded = _other_decoder(codec, packed[number], len(original[number]))
        except Exception as error:
            if codec == "zstd" and _WINDOW_TOO_LARGE in str(error):
                continue
            raise WrongResultError(
                f"wrong result: another decoder refuses chunk {number}: {describe(error)}"
            ) from error
        if bytes(decoded[:_SAMPLE_BYTES]) != bytes(original[number][:_SAMPLE_BYTES]):
            raise WrongResultError(f"wrong result: another decoder reads chunk {number} otherwise")


def _other_decoder(codec: str, chunk: memoryview, size: int) -> Any:
    """The chunk's contents, or at least their first `_SAMPLE_BYTES`."""
    if codec == "cascaded":
        return cascaded(chunk, _SAMPLE_BYTES)
    if codec == "deflate":
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(chunk, _SAMPLE_BYTES)
    if codec == "gzip":
        return gzip.GzipFile(fileobj=io.BytesIO(chunk)).read(_SAMPLE_BYTES)  # Through every member.
    from roofmark.workloads.compression.wheel import DECODERS

    room = np.empty(size, np.uint8)
    return room[: DECODERS[codec](chunk, room.data)]


def cascaded(stream: Any, enough_bytes: int = 1 << 32) -> bytes:
    """A valid stream's contents, from docs/cascaded.md alone: no kernel shares this code."""
    data = np.frombuffer(stream, np.uint8)
    dtype, size = np.dtype(f"<u{data[3]}"), int(data[4:8].view("<u4")[0])
    blocks: list[bytes] = []
    at = 8
    for first in range(0, size - size % dtype.itemsize, 1024 * dtype.itemsize):
        if first >= enough_bytes:
            return b"".join(blocks)
        stop = at + 8 * int(data[at : at + 2].view("<u2")[0])
        blocks.append(_block(data[at:stop], dtype).tobytes())
        at = stop
    return b"".join([*blocks, data[at:].tobytes()])


def _block(data: NDArray[np.uint8], dtype: np.dtype[Any]) -> Any:
    count, (width, passes, kinds) = int(data[2:4].view("<u2")[0]), data[4:7].tolist()
    values, data = _pop_array(data, count, width, data[8:16].view(dtype)[0])
    for number in reversed(range(passes)):
        data, word = data[:-8], data[-8:]
        if kinds >> number & 1:
            lengths, data = _pop_array(data, len(values), int(word[2]), word.view("<u2")[0])
            values = np.repeat(values, lengths)
        else:
            values = np.cumsum(np.concatenate([word.view(dtype)[:1], values]), dtype=dtype)
    return values


def _pop_array(data: NDArray[np.uint8], count: int, width: int, base: Any) -> tuple[Any, Any]:
    """The packed array at the end of `data`, and what comes before it."""
    size = base.itemsize
    lanes = 32 // size
    depth = -(-count // lanes)
    start = len(data) - 32 * -(-depth * width // (8 * size))
    columns = data[start:].reshape(-1, lanes, size).swapaxes(0, 1).reshape(lanes, -1)
    bits = np.unpackbits(columns, axis=1, bitorder="little")[:, : depth * width]
    weights = np.uint64(1) << np.arange(width, dtype=np.uint64)
    distances = (bits.reshape(lanes, depth, width) @ weights).T.ravel()[:count]
    return distances.astype(base.dtype) + base, data[:start]

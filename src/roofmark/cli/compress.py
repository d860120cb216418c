from typing import Annotated

from roofmark.cli.options import Values, argument, choice, integer, option, sweep
from roofmark.core.case import Planner
from roofmark.core.units import parse_bytes

_INPUTS_HELP = (
    "Files and folders, measured as one batch; or the built-in synthetic:mixed (the default), "
    "synthetic:text, synthetic:columns or synthetic:random."
)


def compress(
    inputs: Annotated[Values, argument("[FILE|DIR]...", _INPUTS_HELP)] = None,
    codec: Annotated[Values, option("CODEC", "lz4 or zstd. Default: each.")] = None,
    chunk_size: Annotated[
        Values, option("SIZE|file", "Such as 4096 or 1MiB, or a chunk a file. Default: 64KiB.")
    ] = None,
    level: Annotated[Values, option("N", "As in the lz4 and zstd programs. Default: 1.")] = None,
    size: Annotated[
        Values, option("SIZE", "A synthetic input's size. Default: 4 times the last-level cache.")
    ] = None,
) -> Planner:
    """Time chunked compression and decompression.

    Comma-separated values sweep an option.
    """
    from roofmark.workloads.compression import benchmark, codecs

    return benchmark.Sweep(
        inputs=inputs or (),
        codec=sweep("--codec", codec, choice(codecs.CODECS)),
        chunk_size=sweep("--chunk-size", chunk_size, _chunk_size),
        level=sweep("--level", level, integer(-(2**31), 2**31)),
        size=sweep("--size", size, parse_bytes),
    )


def _chunk_size(text: str) -> int | None:
    return None if text.lower() == "file" else parse_bytes(text)

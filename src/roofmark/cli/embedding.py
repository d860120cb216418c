from pathlib import Path
from typing import Annotated

from roofmark.cli.options import Values, choice, option, sweep
from roofmark.core.case import Planner
from roofmark.core.errors import InputError
from roofmark.core.units import parse_count


def embedding(
    tables: Annotated[Values, option("T", "Default: 8. With a trace: its first T.")] = None,
    rows: Annotated[
        Values, option("E", "Rows a table. Default: 1M. With a trace: ids are taken modulo E.")
    ] = None,
    dim: Annotated[Values, option("D", "Values a row. Default: 64.")] = None,
    batch: Annotated[
        Values, option("B", "Bags a table. Default: 2048. With a trace: slices it into batches.")
    ] = None,
    bag: Annotated[Values, option("L|MIN:MAX", "Lookups a bag. Default: 20.")] = None,
    dtype: Annotated[Values, option("DTYPE", "int4, int8 or fp16. Default: each.")] = None,
    indices: Annotated[Values, option("KIND", "uniform (the default) or zipf.")] = None,
    trace: Annotated[
        Values, option("FILE", "Recorded lookups: an .npz with indices, offsets and lengths.")
    ] = None,
) -> Planner:
    """Time quantized embedding bags against the gather roof.

    Table contents are synthetic. Comma-separated values sweep an option.
    """
    from roofmark.workloads.embedding import benchmark, generate
    from roofmark.workloads.embedding.tables import BITS

    return benchmark.Sweep(
        dtype=sweep("--dtype", dtype, choice(BITS)),
        dim=sweep("--dim", dim, parse_count),
        tables=sweep("--tables", tables, parse_count),
        rows=sweep("--rows", rows, parse_count),
        batch=sweep("--batch", batch, parse_count),
        bag=sweep("--bag", bag, _bag),
        indices=sweep("--indices", indices, choice(generate.DISTRIBUTIONS)),
        trace=[path for text in trace or () for path in _traces(text)],
    )


def _bag(text: str) -> tuple[int, int]:
    first, colon, last = text.partition(":")
    shortest = 0 if colon and first.strip() == "0" else parse_count(first)
    longest = parse_count(last) if colon else shortest
    if shortest > longest:
        raise InputError(f"in {text!r}, MIN is above MAX")
    return shortest, longest


def _traces(text: str) -> list[Path]:
    """A comma sweeps, unless it is part of a file's name."""
    paths = [Path(text)] if Path(text).exists() else list(map(Path, text.split(",")))
    for path in paths:
        if not path.is_file():
            raise InputError(f"--trace: {path} is not a file; check the path")
    return paths

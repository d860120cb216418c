import re
from typing import Annotated

from roofmark.cli.options import Values, choice, finite_number, option, sweep
from roofmark.core.case import Planner
from roofmark.core.errors import InputError
from roofmark.core.units import parse_count

_MAX_DIMS = 16


def elementwise(
    op: Annotated[Values, option("OP", "add: a + alpha * b.")] = None,
    shape: Annotated[Values, option("NxM", "Default: 8192x8192, or what runs from memory.")] = None,
    dtype: Annotated[Values, option("DTYPE", "float32.")] = None,
    layout: Annotated[Values, option("LAYOUT", "contiguous.")] = None,
    alpha: Annotated[Values, option("A", "Default: 1.")] = None,
) -> Planner:
    """Time elementwise operations against the bandwidth roof.

    Comma-separated values sweep an option.
    """
    from roofmark.workloads.elementwise import benchmark

    return benchmark.Sweep(
        op=sweep("--op", op, choice(benchmark.OPERATIONS)),
        shape=sweep("--shape", shape, _shape),
        dtype=sweep("--dtype", dtype, choice(benchmark.DTYPES)),
        layout=sweep("--layout", layout, choice(benchmark.LAYOUTS)),
        alpha=sweep("--alpha", alpha, finite_number),
    )


def _shape(text: str) -> tuple[int, ...]:
    dims = re.split("[xX*\N{MULTIPLICATION SIGN}]", text)
    if len(dims) > _MAX_DIMS:
        raise InputError(f"a shape has at most {_MAX_DIMS} dims")
    return tuple(map(parse_count, dims))

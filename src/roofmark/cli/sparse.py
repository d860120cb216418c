from typing import Annotated

from roofmark.cli.options import Values, argument, choice, integer, option, sweep
from roofmark.core.case import Planner
from roofmark.core.units import parse_count

_TENSORS_HELP = (
    "A .tns or .tns.gz file, or synthetic:NAME for a stand-in of nips (the default), uber-pickups, "
    "chicago-crime, lbnl-network, vast, enron or nell-2."
)


def sparse(
    tensors: Annotated[Values, argument("[FILE|NAME]...", _TENSORS_HELP)] = None,
    op: Annotated[Values, option("OP", "ldexp, xor or add. Default: each.")] = None,
    shift: Annotated[
        Values, option("RULE", "Which entries move: all (the default) or even.")
    ] = None,
    index_base: Annotated[Values, option("0|1", "A file's first index. Default: 1.")] = None,
    nnz: Annotated[Values, option("N", "A stand-in's entries. Default: the real count.")] = None,
) -> Planner:
    """Time ufuncs on a sparse tensor and its shifted copy.

    Comma-separated values sweep an option.
    """
    from roofmark.workloads.sparse import benchmark, functions, generate

    return benchmark.Sweep(
        tensors=tensors or (),
        op=sweep("--op", op, choice(functions.BY_NAME)),
        shift=sweep("--shift", shift, choice(generate.SHIFTS)),
        index_base=sweep("--index-base", index_base, integer(0, 1)),
        nnz=sweep("--nnz", nnz, parse_count),
    )

"""The command lines of the programs that roofmark replaces.

Each is a module here with `main(arguments) -> status`, imported only when it is asked for.
"""

import importlib
from typing import Annotated

import typer

from roofmark.cli.options import Values, argument, choice, single

PROGRAMS = ("ze_peak", "tbebench", "nvcomp", "sycl-add", "taco-bench")


def compat(
    program: Annotated[str, argument("PROGRAM", f"One of {', '.join(PROGRAMS)}.")],
    arguments: Annotated[Values, argument("[ARGS]...", "Its own. Try --help.")] = None,
) -> None:
    """Run with the command line and the output of a benchmark that this replaces."""
    module = single("compat", program, choice(PROGRAMS)).replace("-", "_")
    raise typer.Exit(importlib.import_module(f"{__name__}.{module}").main(arguments or []))

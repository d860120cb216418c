"""The command lines of the programs that roofmark replaces.

Each is a module here with `main(arguments) -> status`, imported only when it is asked for.
"""

import importlib
from typing import Annotated

import typer

from roofmark.cli.options import Values, argument, choice, single

PROGRAMS = {"tbebench": "tbebench", "taco-bench": "taco_bench", "nvcomp": "nvcomp"}


def compat(
    program: Annotated[str, argument("PROGRAM", f"One of {', '.join(PROGRAMS)}.")],
    arguments: Annotated[Values, argument("[ARGS]...", "Its own. Try --help.")] = None,
) -> None:
    """Run with the command line and the output of a benchmark that this replaces."""
    module = PROGRAMS[single("compat", program, choice(PROGRAMS))]
    raise typer.Exit(importlib.import_module(f"{__name__}.{module}").main(arguments or []))

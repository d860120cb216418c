"""What only one workload shows under its table: a module here of that name, if it has any."""

import importlib
import pkgutil

from rich.console import RenderableType

from roofmark.core.results import Result

Labelled = list[tuple[str, Result]]  # Our measured rows, each with its label in the table.


def renderables(workload: str, rows: Labelled) -> list[RenderableType]:
    if not rows or workload not in {module.name for module in pkgutil.iter_modules(__path__)}:
        return []
    return list(importlib.import_module(f"{__name__}.{workload}").renderables(rows))

"""Timing a function that allocates its own result."""

from collections.abc import Callable
from typing import Any

from roofmark.backends.cpu import memory
from roofmark.core.case import Metrics, Trial, Work


def allocating(
    function: Callable[[int], Any],
    check: Callable[[Any, int], Metrics | None],
    work: Work,
    metrics: Metrics | None = None,
) -> Trial:
    """Allocating and freeing the result are timed. Poison reaches what `memory.empty` returns."""
    result: Any = None
    poisoned = False

    def call(turn: int) -> None:
        nonlocal result, poisoned
        result = None  # Free it first, or two results would be alive at once.
        if not poisoned:
            result = function(turn)
            return
        token = memory.poisoning.set(True)
        try:
            result = function(turn)
        finally:
            memory.poisoning.reset(token)
            poisoned = False

    def poison() -> None:
        nonlocal poisoned
        poisoned = True

    return Trial(call, poison, lambda: result, check, work, metrics or {})

"""The scalar functions that the merge applies, each equal to its NumPy ufunc bit for bit."""

from typing import Any

import numpy as np
from numba import types

from roofmark.backends.cpu import jit
from roofmark.backends.cpu.native import from_bits


@jit.inline
def _add(x: Any, y: Any) -> Any:
    return x + y


@jit.inline
def _xor(x: Any, y: Any) -> Any:
    return (x != 0) != (y != 0)


@jit.inline
def _power_of_two(exponent: int) -> Any:
    return from_bits(types.float64, (exponent + 1023) << 52)


@jit.inline
def _ldexp(x: Any, y: Any) -> Any:
    """One multiplication, in float64. Extreme exponents take steps; only the last rounds."""
    value, exponent = np.float64(x), int(y)
    if not -1022 <= exponent <= 1023:
        for _ in range(2):
            # Going down, stop 53 bits short of the subnormals, so that this product is exact
            # whenever the result is not zero.
            step = 1023 if exponent > 1023 else -1022 + 53 if exponent < -1022 else 0
            value, exponent = value * _power_of_two(step), exponent - step
        exponent = max(-1022, min(exponent, 1023))
    return value * _power_of_two(exponent)


SCALAR_FUNCTIONS: dict[np.ufunc, jit.Function] = {
    np.ldexp: _ldexp,
    np.logical_xor: _xor,
    np.add: _add,
}
BY_NAME: dict[str, np.ufunc] = {"ldexp": np.ldexp, "xor": np.logical_xor, "add": np.add}

"""Taking a caller's array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.core.errors import InputError


def as_array(values: object, name: str) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error

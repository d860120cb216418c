"""Taking a caller's array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.core.errors import InputError


def as_array(values: Any, name: str) -> NDArray[Any]:
    try:
        # A PyTorch parameter lends its values only when detached.
        return np.asarray(values.detach() if getattr(values, "requires_grad", False) else values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error

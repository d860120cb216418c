"""cuda.bindings returns a status before its results. This turns a bad one into an exception."""

from typing import Any

from roofmark.core.errors import DoesNotFitError


class CudaError(RuntimeError):
    pass


def checked(returned: tuple[Any, ...]) -> Any:
    """The call's one result, or a list of them if it has several or none."""
    status, *results = returned
    if status:
        if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
            raise DoesNotFitError("the GPU is out of memory; free some, or choose a smaller size")
        raise CudaError(status.name)
    return results[0] if len(results) == 1 else results

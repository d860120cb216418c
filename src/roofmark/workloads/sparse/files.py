"""Reading a tensor from a file."""

import os
import warnings
import zlib
from pathlib import Path

from roofmark.core.errors import DoesNotFitError, InputError
from roofmark.workloads.sparse import tns
from roofmark.workloads.sparse.tensor import Tensor


def read(path: str | os.PathLike[str], index_base: int = 1) -> Tensor:
    """Read a `.tns` or `.tns.gz` file as float64. Duplicates are added, with a warning."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, not {path!r}")
    tensor, duplicates = read_counting_duplicates(Path(path), index_base)
    if duplicates:
        warnings.warn(duplicates_notice(path, duplicates), stacklevel=2)
    return tensor


def read_counting_duplicates(path: Path, index_base: int) -> tuple[Tensor, int]:
    if index_base not in (0, 1):
        raise InputError(f"index_base must be 0 or 1, not {index_base!r}")
    if path.exists() and not path.is_file():  # It is read more than once.
        raise InputError(f"{path} is not a regular file; save it to one first")
    try:
        coords, values, shape = tns.read(path, index_base)
        tensor = Tensor(coords, values, shape)
    except DoesNotFitError:
        raise
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (EOFError, zlib.error) as error:
        raise InputError(
            f"{path}: the gzip stream is cut short or damaged; fetch it again"
        ) from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    return tensor, len(values) - tensor.nnz


def duplicates_notice(path: object, count: int) -> str:
    return f"{path}: {count} duplicate entries were added to those with the same coordinates."

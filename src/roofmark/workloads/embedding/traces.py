"""Recorded lookups: (indices, offsets, lengths[tables, batch]) in an `.npz` file."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.backends import host
from roofmark.core.errors import InputError
from roofmark.workloads.embedding import api
from roofmark.workloads.embedding.generate import Batch

_KEYS = ("indices", "offsets", "lengths")
_FORM = "a trace is an .npz file with the arrays indices, offsets and lengths[tables, batch]"


@dataclass(frozen=True)
class Trace:
    indices: NDArray[Any]
    offsets: NDArray[np.int64]
    tables: int
    batch: int

    def first_tables(self, count: int) -> "Trace":
        if count > self.tables:
            raise InputError(f"--tables is {count}, but the trace has {self.tables}")
        offsets = self.offsets[: count * self.batch + 1]
        return Trace(self.indices[: offsets[-1]], offsets, count, self.batch)

    def row_counts(self) -> list[int]:
        """Each table's largest index plus one."""
        tables = np.split(self.indices, self.offsets[self.batch : -1 : self.batch])
        return [int(indices.max(initial=0)) + 1 for indices in tables]

    def batches(self, size: int) -> list[Batch]:
        """Consecutive whole batches of `size` bags a table."""
        if size > self.batch:
            raise InputError(f"--batch is {size}, but the trace has {self.batch} bags a table")
        if size == self.batch:
            return [Batch(self.indices, self.offsets)]
        batches = []
        for first in range(0, self.batch - size + 1, size):
            bags = first + np.arange(self.tables)[:, None] * self.batch + np.arange(size + 1)
            edges = self.offsets[bags]
            indices = np.concatenate(
                [self.indices[start:stop] for start, stop in edges[:, [0, -1]]]
            )
            batches.append(Batch(indices, np.append(0, np.cumsum(np.diff(edges)))))
        return batches


def read(path: Path, rows: int | None = None) -> Trace:
    """With `rows`, hashed ids are folded into that many. Pruned rows stay pruned."""
    indices, offsets, lengths = _arrays(path)
    try:
        if lengths.ndim != 2 or not lengths.size:
            raise InputError(f"lengths has shape {lengths.shape}; {_FORM}")
        if rows and indices.dtype.kind in "iu":
            folded = (indices % np.array(rows, f"{indices.dtype.kind}8")).astype(np.int32)
            indices = np.where(indices == -1, -1, folded)
        indices = api.integers(indices, "indices")
        offsets = api.integers(offsets, "offsets").astype(np.int64)
        if len(offsets) != lengths.size + 1:
            raise InputError(
                f"lengths of shape {lengths.shape} need {lengths.size + 1} offsets, "
                f"not {len(offsets)}"
            )
        api.check_offsets(offsets, len(lengths), len(indices))
        if (wrong := np.diff(offsets).reshape(lengths.shape) != lengths).any():
            table, bag = np.argwhere(wrong)[0]
            raise InputError(f"table {table}, bag {bag}: lengths and offsets disagree")
        if not len(indices):
            raise InputError("the trace has no lookups")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return Trace(indices, offsets, *lengths.shape)


def _arrays(path: Path) -> list[NDArray[Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {Path(each.filename).stem.lower(): each for each in archive.infolist()}
            if missing := [key for key in _KEYS if key not in members]:
                raise InputError(f"{path} has no {missing[0]!r}; {_FORM}")
            host.require(4 * sum(members[key].file_size for key in _KEYS), f"reading {path}")
            return [
                np.lib.format.read_array(archive.open(members[key]), allow_pickle=False)
                for key in _KEYS
            ]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        raise InputError(f"{path} is cut short or is not a trace ({error}); {_FORM}") from error

"""From files and folders to one batch. Each file is chunked on its own."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from roofmark.backends.cpu import fill
from roofmark.core.errors import InputError
from roofmark.workloads.compression import api
from roofmark.workloads.compression.batch import Batch, chunk_sizes, padded, scatter

# gzip, zstd, LZ4 frame, xz, bzip2, 7z, zip, JPEG, PNG, GIF, Parquet, WebP and MP4.
_PACKED_FORMAT = re.compile(
    rb"\x1f\x8b|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\xfd7zXZ|BZh\d1AY|7z\xbc\xaf|PK\x03\x04"
    rb"|\xff\xd8\xff|\x89PNG|GIF8[79]a|PAR1|RIFF....WEBP|....ftyp",
    re.S,
)


@dataclass(frozen=True)
class File:
    path: Path
    size: int

    def read(self) -> NDArray[np.uint8]:
        try:
            data = np.fromfile(self.path, np.uint8, self.size)
        except OSError as error:
            _unreadable(error)
        if len(data) != self.size:
            raise InputError(f"{self.path} is shorter than its stated size; measure a copy of it")
        return data

    def looks_compressed(self) -> bool:
        with self.path.open("rb") as file:
            return bool(_PACKED_FORMAT.match(file.read(16)))


def list_files(names: Sequence[str], run_file: Path | None) -> list[File]:
    """The named files and every regular file under the named folders, apart from empty ones."""
    written = run_file and run_file.resolve()
    paths: list[Path] = []
    for named in map(Path, names):
        if named.is_dir():
            tree = os.walk(named, onerror=_unreadable)
            found = sorted(Path(folder, name) for folder, _, files in tree for name in files)
            paths += [path for path in found if not written or path.resolve() != written]
        elif named.resolve() == written:
            raise InputError(f"{named} is both an input and the --json file; choose another path")
        elif named.is_file():
            paths.append(named)
        else:
            problem = "is not a regular file" if named.exists() else "does not exist"
            raise InputError(f"{named} {problem}; name a file or a folder")
    files = [File(path, path.stat().st_size) for path in paths if path.is_file()]
    if not any(file.size for file in files):
        raise InputError(f"nothing to compress: there are no bytes in {', '.join(names)}")
    return [file for file in files if file.size]


def to_batch(
    sizes: Sequence[int],
    contents: Iterable[NDArray[np.uint8]],
    chunk_size: int | None,
    threads: int,
) -> Batch:
    """`contents` is consumed one item at a time. With no chunk size, each is one chunk."""
    steps = [min(size, chunk_size or size) for size in sizes]
    chunks = [chunk_sizes(size, step) for size, step in zip(sizes, steps, strict=True)]
    all_chunks = np.concatenate(chunks)
    api.check_chunk_sizes(all_chunks)
    batch = placed(all_chunks, threads)
    start = 0
    for data, step, own in zip(contents, steps, chunks, strict=True):
        scatter(data, batch.buffer[start:], step)
        start += int(padded(own).sum())
    return batch


def placed(sizes: NDArray[np.int64], threads: int) -> Batch:
    """Room for these chunks, on huge pages that the threads have touched."""
    return Batch._allocate(sizes, lambda count, dtype: fill.random(count, dtype, (0,), threads))


def _unreadable(error: OSError) -> NoReturn:
    raise InputError(f"cannot read {error.filename}: {error.strerror}") from error

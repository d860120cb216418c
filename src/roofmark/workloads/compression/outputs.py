"""Writing a verified output. It never takes an input's place, and is never left half written."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from roofmark.core import runfile
from roofmark.core.errors import InputError
from roofmark.core.files import replace_atomically
from roofmark.workloads.compression import loop, pages
from roofmark.workloads.compression.batch import Batch
from roofmark.workloads.compression.files import File
from roofmark.workloads.compression.inputs import Input


def check_paths(paths: Iterable[Path], given: Input) -> None:
    taken = {part.path.resolve() for part in given.parts if isinstance(part, File)}
    for path in paths:
        runfile.check_writable(path)
        if path.resolve() in taken:
            raise InputError(f"{path} is both an input and the output; choose another path")


def write_pages(path: Path, chunks: Batch) -> None:
    write(path, pages.join(chunks).data)


def write_joined(path: Path, chunks: Batch) -> None:
    if len(chunks.buffer) != chunks.nbytes:
        chunks = loop.copy(chunks, Batch._allocate(chunks.sizes, tight=True))
    write(path, chunks.buffer.data)


def write(path: Path, data: Any) -> None:
    try:
        replace_atomically(path, data)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error

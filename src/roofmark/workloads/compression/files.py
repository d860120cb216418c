"""Finding the user's files, and reading them."""

import mmap
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from roofmark.core.errors import InputError

# gzip, zstd, LZ4 and Snappy frames, xz, bzip2, 7z, zip, JPEG, PNG, GIF, Parquet, ORC, WebP and MP4.
_PACKED_FORMAT = re.compile(
    rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY|\xfd7zXZ|BZh\d1AY"
    rb"|7z\xbc\xaf|PK\x03\x04|\xff\xd8\xff|\x89PNG|GIF8[79]a|PAR1|ORC[\0-\x1f]|RIFF....WEBP|....ftyp",
    re.S,
)


@dataclass(frozen=True)
class File:
    path: Path
    size: int
    modified_ns: int  # So that a file which has changed is another input.

    def __str__(self) -> str:
        return str(self.path)

    def mapped(self) -> NDArray[np.uint8]:
        """Its bytes, which are read from the disk only where they are used."""
        try:
            with self.path.open("rb") as file:
                if os.fstat(file.fileno()).st_size < self.size:
                    raise InputError(f"{self.path} has shrunk during the run; measure a copy of it")
                pages = mmap.mmap(file.fileno(), self.size, access=mmap.ACCESS_READ)
        except OSError as error:
            _unreadable(error, self.path)
        return np.frombuffer(pages, np.uint8)


def looks_compressed(data: NDArray[np.uint8]) -> bool:
    return bool(_PACKED_FORMAT.match(data[:16].tobytes()))


def list_files(names: Sequence[str], run_file: Path | None = None) -> list[File]:
    """The named files and every regular file under the named folders, apart from empty ones."""
    if "" in names:  # As a path, it would be the current folder.
        raise InputError("an input's name is empty; name a file or a folder")
    written = run_file and run_file.resolve()
    paths: list[Path] = []
    try:
        for named in map(Path, names):
            if named.is_dir():
                tree = os.walk(named, onerror=_unreadable)
                found = sorted(Path(folder, name) for folder, _, files in tree for name in files)
                paths += [
                    p for p in found if p.is_file() and not (written and p.resolve() == written)
                ]
            elif not named.is_file():
                problem = "is not a regular file" if named.exists() else "does not exist"
                raise InputError(f"{named} {problem}; name a file or a folder")
            elif named.resolve() == written:
                raise InputError(
                    f"{named} is both an input and the --json file; choose another path"
                )
            else:
                paths.append(named)
        files = [File(path, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]
    except OSError as error:
        _unreadable(error)
    if not any(file.size for file in files):
        raise InputError(f"nothing to compress: there are no bytes in {', '.join(names)}")
    return [file for file in files if file.size]


def _unreadable(error: OSError, path: Path | None = None) -> NoReturn:
    raise InputError(f"cannot read {path or error.filename}: {error.strerror}") from error

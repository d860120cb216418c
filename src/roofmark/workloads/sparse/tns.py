"""The `.tns` text format: an entry a line, its indices and then its value."""

import gzip
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from roofmark.backends import host
from roofmark.core.errors import InputError

_COMMENT = re.compile(r"#.*|^[ \t]*[;%].*", re.M)
_EMPTY_FIELD = re.compile(r"(?:^|[,;])[ \t]*[,;][ \t]*[^\s,;]", re.M)
_CHUNK_CHARS = 1 << 22
_MAX_LINE_CHARS = 1 << 16
_BYTES_PER_FIELD = 32  # Parsing, packing and sorting together.


@dataclass(frozen=True)
class _Header:
    """What the lines before the entries declare."""

    lines: int = 0
    shape: tuple[int, ...] | None = None
    nnz: int | None = None


def read(path: Path, index_base: int) -> tuple[NDArray[Any], NDArray[Any], tuple[int, ...]]:
    """The 0-based coordinates, the values and the shape."""
    head = list(itertools.islice(_lines(path), 5))
    if not head:
        raise InputError("the file has no entries")
    header = _header([fields for _, fields in head])
    order = len(header.shape) if header.shape else len(head[0][1]) - 1
    if order < 1:
        raise InputError(f"line {head[0][0]}: an entry needs one or more indices and a value")
    first_line = head[header.lines - 1][0] + 1 if header.lines else 1
    entries = _entries(path, first_line, order)
    coords, values = entries["coords"].T, entries["value"]
    coords -= index_base

    def refuse(entry: Any, problem: str) -> NoReturn:
        number, _ = next(itertools.islice(_lines(path), header.lines + int(entry), None))
        raise InputError(f"line {number}: {problem}")

    if (below := (coords < 0).any(axis=0)).any():
        index = coords[:, np.argmax(below)].min() + index_base
        remedy = "if indices count from 0, use --index-base 0" if index == 0 else "it is negative"
        refuse(np.argmax(below), f"index {index} is not valid; {remedy}")
    shape = header.shape or tuple(int(row.max()) + 1 for row in coords)
    if (beyond := (coords >= np.array(shape)[:, None]).any(axis=0)).any():
        refuse(np.argmax(beyond), f"an index is outside the header's shape {shape}")
    if header.nnz not in (None, len(values)):
        raise InputError(f"the header declares {header.nnz} entries, but there are {len(values)}")
    if not header.shape and values[-1] == 0 and (coords[:, -1] + 1 == shape).all():
        coords, values = coords[:, :-1], values[:-1]  # That line only pins the shape.
    return coords, values, shape


def _header(lines: list[list[str]]) -> _Header:
    """Recognise a header by its field counts, which entries of one order cannot have."""
    toolbox = lines[0][0].lower() == "sptensor"
    counts = [
        [int(field) for field in fields]
        if all(re.fullmatch(r"\d{1,18}", f) for f in fields)
        else []
        for fields in lines[toolbox:]
    ]
    match counts:
        case [[order], dims, [nnz], *_] if toolbox and len(dims) == order > 0:
            return _Header(4, tuple(dims), nnz)
        case _ if toolbox:
            raise InputError(
                "`sptensor` must be followed by the order, the dims and the entry count"
            )
        case [[order], dims, *_] if len(dims) == order > 0:
            return _Header(2, tuple(dims))
        # At order 2 both lines could be a vector's entries: the third line decides.
        case [[order, nnz], dims, *_] if len(dims) == order > 0 and (
            order != 2 or [len(fields) for fields in lines[2:3]] == [3]
        ):
            return _Header(2, tuple(dims), nnz)
    return _Header()


def _entries(path: Path, first_line: int, order: int) -> NDArray[Any]:
    dtype = np.dtype([("coords", np.int64, (order,)), ("value", np.float64)])
    parts, count = [np.zeros(0, dtype)], 0
    for number, text in _chunks(path):
        lines = text.split("\n")[max(0, first_line - number) :]
        if any(map(str.strip, lines)):
            parts.append(_parse(lines, max(number, first_line), dtype))
            count += len(parts[-1])
            host.require(count * (order + 1) * _BYTES_PER_FIELD, f"reading {path}")
    return np.concatenate(parts)


def _parse(lines: list[str], first_line: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        return np.loadtxt(lines, dtype, comments=None, ndmin=1)
    except ValueError:
        pass
    # The slow way: it names a bad line, and takes indices saved as floats, such as 3.0e+00.
    entries, order = [], dtype["coords"].shape[0]
    for number, fields in enumerate(map(str.split, lines), first_line):
        if fields and len(fields) != order + 1:
            raise InputError(
                f"line {number}: {len(fields)} fields, where {order} indices and a value belong"
            )
        if fields:
            entries.append(
                ([_index(each, number) for each in fields[:-1]], _number(fields[-1], number))
            )
    return np.array(entries, dtype)


def _index(text: str, line: int) -> int:
    exact = re.fullmatch(r"[+-]?\d{1,19}", text)
    value = int(text) if exact else _number(text, line)
    if not abs(value) < (2**63 - 1 if exact else 2**53) or value != int(value):
        raise InputError(f"line {line}: index {text[:40]!r} is not a whole number below 2**63")
    return int(value)


def _number(text: str, line: int) -> float:
    try:
        return float(text)
    except ValueError:
        remedy = "start a title or a comment with #"
        if "," in text:
            remedy = "separate fields with spaces, and write decimals with a point"
        raise InputError(f"line {line}: {text[:40]!r} is not a number; {remedy}") from None


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that has any."""
    for first, text in _chunks(path):
        for number, line in enumerate(text.split("\n"), first):
            if fields := line.split():
                yield number, fields


def _chunks(path: Path) -> Iterator[tuple[int, str]]:
    """Runs of whole lines without their comments, each with its first line's number."""
    number = 1
    with _open(path) as file:
        while text := file.read(_CHUNK_CHARS):
            rest = file.readline(_MAX_LINE_CHARS)
            if len(rest) == _MAX_LINE_CHARS or "\0" in text:
                raise InputError(
                    "this is not UTF-8 text with an entry a line; if it is gzip, name it .gz"
                )
            text += rest
            if number == 1 and text.lstrip().lower().startswith("%%matrixmarket"):
                # It would parse, with its size line as an entry and its symmetry lost.
                raise InputError("Matrix Market files are not supported; convert it to .tns")
            if any(mark in text for mark in "#;%"):
                text = _COMMENT.sub("", text)
            if ("," in text or ";" in text) and (gap := _EMPTY_FIELD.search(text)):
                line = number + text.count("\n", 0, gap.start())
                raise InputError(f"line {line}: a field is empty")
            yield number, _space_separated(text)
            number += text.count("\n")


def _space_separated(text: str) -> str:
    """Commas separate fields only where nothing else does: in `1;2;0,5` one is a decimal mark."""
    text = text.replace(";", " ")
    if "," in text and not re.search(r"[^\s,][ \t]+[^\s,]", text):
        return text.replace(",", " ")
    return text


def _open(path: Path) -> IO[str]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    file: IO[str] = opener(path, "rt", encoding="utf-8-sig", errors="replace")
    return file

"""Text files with an entry a line: whole numbers, then values. Every refusal names its line."""

import contextlib
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.core import progress
from roofmark.core.errors import InputError

_COMMENT = re.compile(r"#.*|^[ \t]*(?:;|%(?!%?matrixmarket)).*", re.M | re.I)
_EMPTY_FIELD = re.compile(r"(?:^|[,;])[ \t]*[,;][ \t]*[^\s,;]", re.M)
_QUOTED_COMMA = re.compile(r'(?<![^\s,;])"[-+]?[\d.]+,\d[^"\n]*"')
_CHUNK_CHARS = 1 << 21
_MAX_LINE_CHARS = 1 << 16


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that has any."""
    for first, run in runs(path):
        for number, line in enumerate(run, first):
            if fields := line.split():
                yield number, fields


def runs(path: Path, start: int = 1, activity: str = "") -> Iterator[tuple[int, list[str]]]:
    """Runs of lines from line `start` on, without comments, each with its first line's number."""
    number, size_bytes = 1, path.stat().st_size if activity else 0
    with path.open("rb") as raw:
        stream: Any = gzip.open(raw) if is_gzip(path) else raw  # noqa: SIM115
        file = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
        while text := file.read(_CHUNK_CHARS):
            rest = file.readline(_MAX_LINE_CHARS)
            if len(rest) == _MAX_LINE_CHARS or "\0" in text:
                raise InputError(
                    "this is not UTF-8 text with an entry a line; if it is gzip, name it .gz"
                )
            run = _cleaned(text + rest, number).split("\n")
            yield max(number, start), run[max(0, start - number) :]
            number += len(run) - 1
            progress.report(activity, raw.tell(), size_bytes)


def _cleaned(text: str, first_line: int) -> str:
    """Commas separate fields only where nothing else does: in `1;2;0,5` one is a decimal mark."""
    if any(mark in text for mark in "#;%"):
        text = _COMMENT.sub("", text)
    if ("," in text or ";" in text) and (gap := _EMPTY_FIELD.search(text)):
        line = first_line + text.count("\n", 0, gap.start())
        raise InputError(f"line {line}: a field is empty")
    if '"' in text and (quoted := _QUOTED_COMMA.search(text)):
        number(quoted[0], first_line + text.count("\n", 0, quoted.start()))  # It raises.
    text = text.replace(";", " ").replace('"', "")
    if "," in text and not re.search(r"[\d.][ \t]+[-+.\d]", text):
        return text.replace(",", " ")
    return text


def parse(run: list[str], first_line: int, indices: int, values: int) -> tuple[NDArray[Any], ...]:
    """The indices as [entries, indices] of int64, and the values as [entries, values]."""
    dtype = np.dtype([("indices", np.int64, (indices,)), ("values", np.float64, (values,))])
    if not any(map(str.strip, run)):
        return np.zeros((0, indices), np.int64), np.zeros((0, values))
    with contextlib.suppress(ValueError):
        entries = np.loadtxt(run, dtype, comments=None, ndmin=1)
        return entries["indices"], entries["values"]
    with contextlib.suppress(ValueError):  # `numpy.savetxt` writes indices such as 3.0e+00.
        table = np.loadtxt(run, comments=None, ndmin=2)
        whole = table[:, :indices]
        if (
            table.shape[1] == indices + values
            and (abs(whole) < 2**53).all()
            and not (whole % 1).any()
        ):
            return whole.astype(np.int64), table[:, indices:]
    rows = []
    for line, fields in enumerate(map(str.split, run), first_line):
        if fields:
            numbers = [number(each, line) for each in fields]
            if len(fields) != indices + values:
                raise InputError(
                    f"line {line}: {len(fields)} fields, where an entry has {indices + values}"
                )
            rows.append(([_index(each, line) for each in fields[:indices]], numbers[indices:]))
    entries = np.array(rows, dtype)
    return entries["indices"], entries["values"]


def _index(text: str, line: int) -> int:
    exact = re.fullmatch(r"[+-]?\d{1,19}", text)
    value = int(text) if exact else number(text, line)
    if not abs(value) < (2**63 if exact else 2**53) or value != int(value):
        raise InputError(f"line {line}: index {text[:40]!r} is not a whole number below 2**63")
    return int(value)


def number(text: str, line: int) -> float:
    try:
        return float(text.replace("_", "?"))  # Python alone reads 1_0 as ten.
    except ValueError:
        remedy = "start a title or a comment with #"
        if "," in text:
            remedy = "separate fields with spaces, and write decimals with a point"
        raise InputError(f"line {line}: {text[:40]!r} is not a number; {remedy}") from None

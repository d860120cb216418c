"""From files, or the built-in corpus, to one batch. Each file is chunked on its own."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from roofmark.backends import host
from roofmark.backends.cpu import fill, memory
from roofmark.core.case import Params
from roofmark.core.errors import InputError
from roofmark.core.units import format_bytes
from roofmark.workloads.compression import codecs, corpus, files, loop, pages
from roofmark.workloads.compression.batch import Batch
from roofmark.workloads.compression.codecs import Sizes
from roofmark.workloads.compression.corpus import SYNTHETIC

_BYTES_PER_CHUNK = 250  # Padding, the codec's margin and the lists of offsets and sizes.


@dataclass(frozen=True)
class Synthetic:
    kind: str
    size: int
    seed: int

    def mapped(self) -> NDArray[np.uint8]:
        return corpus.generate(self.kind, self.size, self.seed)

    def __str__(self) -> str:
        return SYNTHETIC + self.kind


Parts = tuple[files.File | Synthetic, ...]
Extents = tuple[Sizes, ...]  # For each stretch of bytes: its file's number, its offset, its size.


@dataclass(frozen=True)
class Layout:
    """How files become chunks, in the order of these fields."""

    pages: bool = False
    compressed: bool = False  # Each file, or each page, is a stream.
    multiple_of: int = 1
    chunk_size: int | None = None  # None for a chunk a file, or a page.
    sample: int | None = None  # Take about this many bytes, chosen by the seed.
    seed: int = 0
    duplicate: int = 1
    stretch: int | None = None  # What a sample takes at a time. None for whole files, or pages.

    def __post_init__(self) -> None:
        if self.multiple_of > 1 and (self.pages or self.compressed):
            raise InputError("pages and compressed inputs cannot be padded to a multiple")
        if self.multiple_of > codecs.MAX_CHUNK_BYTES:
            raise InputError(f"files cannot be padded to more than {codecs.MAX_CHUNK_BYTES} bytes")

    @property
    def params(self) -> Params:
        given = {
            name: value
            for name, value in vars(self).items()
            if name not in ("seed", "stretch") and value != getattr(Layout, name)
        }
        if not (self.pages or self.compressed):
            given["chunk_size"] = self.chunk_size or "file"
        return given | ({"seed": self.seed} if self.sample else {})


@dataclass(frozen=True)
class Loaded:
    batch: Batch
    warnings: list[str]
    file_count: int
    name_of: Callable[[int], str]  # A chunk's number, and its file.


@dataclass(frozen=True)
class Input:
    names: tuple[str, ...]
    parts: Parts = field(repr=False)
    layout: Layout

    @property
    def params(self) -> Params:
        if isinstance(part := self.parts[0], Synthetic):
            named: Params = {"input": str(part), "size": part.size, "seed": part.seed}
        else:
            named = {"input": self.names[0] if len(self.names) == 1 else list(self.names)}
        return {**named, **self.layout.params}

    @property
    def synthetic(self) -> bool:
        return isinstance(self.parts[0], Synthetic)

    def load(self, threads: int) -> Loaded:
        """The last input stays loaded, for the next codec."""
        slot = _slot(self)  # This frees any other input first.
        if not slot:
            slot.append(_load(self, threads))
        return slot[0]


@functools.lru_cache(maxsize=1)
def _slot(given: Input) -> list[Loaded]:
    return []


def needed_bytes(size: int, chunks: int) -> int:
    """The input, the room for its streams, and the output or the check's copy."""
    return size * 33 // 10 + chunks * _BYTES_PER_CHUNK


def placed(sizes: Sizes, threads: int, tight: bool = False) -> Batch:
    """Room for these chunks, on huge pages that the threads have touched."""
    return Batch._allocate(sizes, lambda n, dtype: fill.random(n, dtype, (0,), threads), tight)


def _load(given: Input, threads: int) -> Loaded:
    layout = given.layout
    numbers, offsets, sizes = _chunks(given)
    batch = Batch._allocate(np.tile(sizes, layout.duplicate), memory.huge)  # Zeros: the padding.
    packed_names = []
    used, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
    for number, first, stop in zip(used, firsts, firsts + counts, strict=True):
        part = given.parts[number]
        data, starts = part.mapped(), offsets[first:stop].clip(max=part.size)
        stored = Batch(data, starts, np.minimum(sizes[first:stop], part.size - starts))
        loop.copy(stored, batch[first:stop], threads)
        if not (given.synthetic or layout.compressed) and files.looks_compressed(data):
            packed_names.append(str(part))
    if layout.duplicate > 1:
        originals = np.arange(len(sizes), len(batch)) % len(sizes)
        loop.copy(batch._take(originals), batch[len(sizes) :], threads)
    others = f" (and {len(packed_names) - 1} more)" if len(packed_names) > 1 else ""
    warnings = [
        f"{name}{others} is in a format that is usually compressed already, which lowers the "
        "ratio and raises the rates. Measure the uncompressed data."
        for name in packed_names[:1]
    ]
    taken_bytes, total_bytes = int(sizes.sum()), sum(part.size for part in given.parts)
    if layout.sample and taken_bytes < total_bytes:
        warnings.append(
            f"These figures are for a sample of {format_bytes(taken_bytes)} out of "
            f"{format_bytes(total_bytes)}. Change it with --sample and --seed."
        )
    return Loaded(
        batch, warnings, len(used), lambda n: f"{given.parts[numbers[n % len(numbers)]]}: chunk {n}"
    )


def _chunks(given: Input) -> Extents:
    """The chunks, once it is known that they all fit."""
    layout, step = given.layout, given.layout.chunk_size
    if layout.pages:
        pieces = _pages(given)
    else:
        sizes = [part.size + -part.size % layout.multiple_of for part in given.parts]
        if not layout.sample:  # Before any list is made, and while no number can overflow.
            _require(sum(sizes), sum(-(-size // (step or size)) for size in sizes), layout)
        step = step and min(step, max(sizes))
        pieces = np.arange(len(sizes)), np.zeros(len(sizes), np.int64), np.array(sizes)
    if layout.sample:
        pieces = _cut(pieces, layout.stretch and min(layout.stretch, int(pieces[2].max())))
        order = np.random.default_rng(layout.seed).permutation(len(pieces[0]))
        taken = order[np.cumsum(pieces[2][order]) - pieces[2][order] < layout.sample]
        pieces = tuple(each[np.sort(taken)] for each in pieces)
    if not pieces[2].any():
        raise InputError(f"nothing to compress: the pages of {', '.join(given.names)} are empty")
    counts = -(-pieces[2] // step) if step else np.ones_like(pieces[2])
    _require(int(pieces[2].sum()), int(counts.sum()), layout)
    chunks = _cut(pieces, step)
    if (over := chunks[2] > codecs.MAX_CHUNK_BYTES).any():
        raise InputError(
            f"{given.parts[chunks[0][np.argmax(over)]]} would give a chunk larger than the limit "
            f"of {codecs.MAX_CHUNK_BYTES} bytes; use smaller chunks"
        )
    return chunks


def _pages(given: Input) -> Extents:
    found = []
    for number, part in enumerate(given.parts):
        split = pages.split(part.mapped(), str(part))
        found.append((np.full(len(split), number), split.offsets, split.sizes))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _cut(extents: Extents, step: int | None) -> Extents:
    if not step:
        return extents
    numbers, offsets, sizes = extents
    counts = -(-sizes // step)
    owners = np.repeat(np.arange(len(sizes)), counts)
    into = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * step
    return numbers[owners], offsets[owners] + into, np.minimum(step, sizes[owners] - into)


def _require(size: int, chunks: int, layout: Layout) -> None:
    host.require(needed_bytes(size * layout.duplicate, chunks * layout.duplicate), "this input")

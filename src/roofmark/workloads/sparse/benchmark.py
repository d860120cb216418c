"""Sparse cases: a tensor combined with its own shifted copy."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from roofmark.backends.cpu import fill, trials
from roofmark.core.case import Case, Params, Problem, Target, Work, cpu_only
from roofmark.core.device import Device, require_memory
from roofmark.core.errors import InputError
from roofmark.probes import bounds
from roofmark.workloads.sparse import api, files, generate, peers, reference
from roofmark.workloads.sparse.functions import BY_NAME
from roofmark.workloads.sparse.generate import FROSTT, SYNTHETIC
from roofmark.workloads.sparse.tensor import Tensor

DEFAULT_TENSOR = "synthetic:nips"
_MAX_COPIES = 64


@dataclass(frozen=True)
class Source:
    """A file with its index base, or a synthetic tensor with its seed and entry count."""

    tensor: str
    index_base: int | None = None
    nnz: int | None = None
    seed: int | None = None


@dataclass(frozen=True)
class SparseCase:
    workload: ClassVar[str] = "sparse"
    name: str
    source: Source
    shift: str
    threads: int

    @property
    def params(self) -> Params:
        source = {name: value for name, value in vars(self.source).items() if value is not None}
        return source | {"shift": self.shift, "threads": self.threads}

    def prepare(self, device: Device) -> Problem:
        synthetic, threads, ufunc = self.source.nnz is not None, self.threads, BY_NAME[self.name]
        if self.source.nnz:
            needed_bytes = _needed_bytes(self.source.nnz, len(_known(self.source.tensor).shape))
            require_memory(needed_bytes, device.available_bytes(), self.source.tensor)
        tensor, duplicates = _load(self.source)
        require_memory(
            _needed_bytes(tensor.nnz, tensor.ndim), device.available_bytes(), self.source.tensor
        )
        a, b = (_placed(each, threads) for each in generate.operands(tensor, ufunc, self.shift))
        expected = reference.apply(ufunc, a, b)
        work = Work(
            bytes_read=_size_bytes(a) + _size_bytes(b),
            bytes_written=expected.data.nbytes + 8 * a._keys.shape[1] * len(expected.data),
            items=a.nnz + b.nnz,
        )
        # A stand-in runs from memory, by rotating copies. A user's file runs at its own size.
        wanted_bytes = min(
            device.info.memory_footprint_bytes(threads), device.available_bytes() // 4
        )
        copies = min(_MAX_COPIES, -(-wanted_bytes // work.bytes_read)) if synthetic else 1
        pairs = [(a, b), *((_placed(a, threads), _placed(b, threads)) for _ in range(copies - 1))]
        footprint_bytes = len(pairs) * work.bytes_read + work.bytes_written

        def apply(turn: int) -> Tensor:
            return api.apply(ufunc, *pairs[turn % len(pairs)], threads=threads)

        def check(output: Any, turn: int) -> None:
            reference.check(output, expected)

        return Problem(
            ours=lambda: trials.allocating(apply, check, work),
            peers={
                "scipy": lambda: peers.scipy_csr(ufunc, pairs, check, work),
                "pydata-sparse": lambda: peers.pydata_sparse(ufunc, pairs, check, work),
            },
            bounds=[
                bounds.bandwidth_bound(device, work, footprint_bytes, threads, 0, "reference"),
                bounds.launch_bound(device, api.parts_for(work.items, threads), "reference"),
            ],
            metrics={
                "level": device.info.level(footprint_bytes, threads),
                "footprint_bytes": footprint_bytes,
                "synthetic": synthetic,
                "shape": "x".join(map(str, tensor.shape)),
                "nnz": tensor.nnz,
                "result_nnz": len(expected.data),
                "duplicates": duplicates,
            },
            warnings=[files.duplicates_notice(self.source.tensor, duplicates)]
            if duplicates
            else [],
        )


@dataclass(frozen=True)
class Sweep:
    """The command's lists of values. An empty one means the default."""

    tensors: Sequence[str] = ()
    op: Sequence[str] = ()
    shift: Sequence[str] = ()
    index_base: Sequence[int] = ()
    nnz: Sequence[int] = ()

    def __call__(self, target: Target) -> Iterator[Case]:
        if target.info.backend != "cpu":
            yield from (cpu_only("sparse", op) for op in self.op or BY_NAME)
            return
        for tensor in self.tensors or [DEFAULT_TENSOR]:
            for source, op, shift in itertools.product(
                self._sources(tensor, target), self.op or BY_NAME, self.shift or ["all"]
            ):
                yield SparseCase(op, source, shift, target.threads)

    def _sources(self, tensor: str, target: Target) -> list[Source]:
        if not tensor.startswith(SYNTHETIC):
            if not Path(tensor).is_file():
                remedy = (
                    f"use {SYNTHETIC}{tensor} or its .tns file"
                    if tensor in FROSTT
                    else "check the path"
                )
                raise InputError(f"{tensor} is not a file; {remedy}")
            return [Source(tensor, index_base=base) for base in self.index_base or [1]]
        known = _known(tensor)
        if too_many := [nnz for nnz in self.nnz if nnz > 10 * known.nnz]:
            raise InputError(f"--nnz {too_many[0]} is past {tensor}'s limit of {10 * known.nnz}")
        source = Source(tensor, nnz=known.nnz, seed=target.seed)
        if not self.tensors and not self.nnz:
            fitting = target.shrink(known.nnz, lambda nnz: _needed_bytes(nnz, len(known.shape)))
            return [replace(source, nnz=fitting)]
        return [replace(source, nnz=nnz) for nnz in self.nnz] or [source]


def _known(tensor: str) -> generate.Known:
    if (name := tensor.removeprefix(SYNTHETIC).lower()) not in FROSTT:
        raise InputError(f"no tensor {tensor}; after {SYNTHETIC} choose from {', '.join(FROSTT)}")
    return FROSTT[name]


@functools.lru_cache(maxsize=1)
def _load(source: Source) -> tuple[Tensor, int]:
    """The tensor and its count of duplicates, kept for the next operation on it."""
    if source.nnz:
        return generate.synthetic(_known(source.tensor).shape, source.nnz, source.seed or 0), 0
    tensor, duplicates = files.read_counting_duplicates(Path(source.tensor), source.index_base or 0)
    if not tensor.nnz:
        raise InputError(f"{source.tensor} has no entries to measure")
    return tensor, duplicates


def _needed_bytes(nnz: int, order: int) -> int:
    """The peak, which comes in the check: it holds unpacked coordinates several times over."""
    return nnz * (200 + 64 * order)


def _placed(tensor: Tensor, threads: int) -> Tensor:
    keys, data = fill.copy(tensor._keys, threads), fill.copy(tensor._data, threads)
    return Tensor._from_keys(keys, data, tensor.shape, tensor.fill_value)


def _size_bytes(tensor: Tensor) -> int:
    return tensor._keys.nbytes + tensor._data.nbytes

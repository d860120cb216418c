"""Synthetic stand-ins for the FROSTT tensors, and the benchmark's second operand."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.workloads.sparse import keys
from roofmark.workloads.sparse.tensor import Tensor

SYNTHETIC = "synthetic:"
SHIFTS = ("all", "even")
_NEIGHBOUR_CHANCE = 0.4


@dataclass(frozen=True)
class Known:
    shape: tuple[int, ...]
    nnz: int


FROSTT = {
    "nips": Known((2482, 2862, 14036, 17), 3_101_609),
    "uber-pickups": Known((183, 24, 1140, 1717), 3_309_490),
    "chicago-crime": Known((6186, 24, 77, 32), 5_330_673),
    "lbnl-network": Known((1605, 4198, 1631, 4209, 868131), 1_698_825),
    "vast": Known((165427, 11374, 2, 100, 89), 26_021_945),
    "enron": Known((6066, 5699, 244268, 1176), 54_202_099),
    "nell-2": Known((12092, 9184, 28818), 76_879_419),
}


def synthetic(shape: tuple[int, ...], nnz: int, seed: int) -> Tensor:
    """Small counts, crowded toward low indices, in runs of random length along the last mode."""
    random = np.random.default_rng(seed)
    found = keys.pack(np.zeros((len(shape), 0), np.int64), shape)
    while len(found) < nnz:
        found = np.vstack([found, _runs(random, shape, (nnz - len(found)) * 11 // 10 + 64)])
        found = np.sort(found, axis=0) if found.shape[1] == 1 else found[keys.order(found)]
        found = found[keys.firsts(found)]
    found = np.delete(found, random.choice(len(found), len(found) - nnz, replace=False), axis=0)
    return Tensor._from_keys(
        found, random.geometric(0.4, nnz).astype(np.float64), shape, np.float64(0)
    )


def _runs(random: np.random.Generator, shape: tuple[int, ...], count: int) -> keys.Keys:
    runs = int(count * (1 - _NEIGHBOUR_CHANCE)) + 1
    starts = np.array([(random.random(runs) ** 1.5 * dim).astype(np.int64) for dim in shape])
    lengths = np.minimum(random.geometric(1 - _NEIGHBOUR_CHANCE, runs), shape[-1] - starts[-1])
    packed = np.repeat(keys.pack(starts, shape), lengths, axis=0)
    steps = np.arange(len(packed)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    packed[:, -1] += steps.astype(np.uint64)
    return packed


def operands(tensor: Tensor, ufunc: np.ufunc, shift: str) -> tuple[Tensor, Tensor]:
    """The tensor and its copy with the last mode shifted, by the rules in docs/sparse.md."""
    coords = keys.unpack(tensor._keys, tensor.shape)
    last, first = coords[-1], tensor
    if shift == "all":
        moved = last + 1
        values = _truncated(tensor.data) if ufunc is np.ldexp else tensor.data
    else:
        whole = _truncated(tensor.data)
        first = Tensor._from_keys(
            tensor._keys, np.where(whole, whole, 1), tensor.shape, np.int64(0)
        )
        moved = last + (last % 2 == 0 if tensor.ndim >= 3 else 1)
        values = np.full(tensor.nnz, 2, np.int64)
    coords[-1] = np.where(moved < tensor.shape[-1], moved, 0)
    return first, Tensor(coords, values, tensor.shape)


def _truncated(values: NDArray[Any]) -> NDArray[np.int64]:
    whole: NDArray[np.int64] = np.nan_to_num(values).clip(-(2.0**62), 2.0**62).astype(np.int64)
    return whole

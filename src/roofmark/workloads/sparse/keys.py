"""Coordinates packed into sortable keys.

A key is an entry's row-major position. Where the cell count passes 2**64 it takes several 64-bit
words, most significant first, each the position within a run of neighbouring modes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]  # [entries, words]


def words(shape: tuple[int, ...]) -> list[range]:
    """The modes that each word holds."""
    groups, first, cells = [], 0, 1
    for mode, dim in enumerate(shape):
        if cells * dim > 1 << 64:
            groups.append(range(first, mode))
            first, cells = mode, 1
        cells *= dim
    return [*groups, range(first, len(shape))]


def pack(coords: NDArray[Any], shape: tuple[int, ...]) -> Keys:
    groups = words(shape)
    keys = np.zeros((coords.shape[1], len(groups)), np.uint64)
    for word, modes in zip(keys.T, groups, strict=True):
        for mode in modes:
            word *= np.uint64(shape[mode])
            word += coords[mode].astype(np.uint64)
    return keys


def unpack(keys: Keys, shape: tuple[int, ...]) -> NDArray[np.int64]:
    coords = np.empty((len(shape), len(keys)), np.uint64)
    for word, modes in zip(keys.T, words(shape), strict=True):
        for mode in reversed(modes):
            dim = np.uint64(max(1, shape[mode]))
            outer = word // dim  # NumPy vectorises this, but not the remainder.
            np.subtract(word, outer * dim, out=coords[mode])
            word = outer
    return coords.view(np.int64)


def order(keys: Keys) -> NDArray[np.intp]:
    """The stable permutation that sorts them."""
    return np.lexsort(keys.T[::-1])


def firsts(sorted_keys: Keys) -> NDArray[np.intp]:
    """Where each run of equal keys starts."""
    starts = np.ones(len(sorted_keys), bool)
    starts[1:] = (sorted_keys[1:] != sorted_keys[:-1]).any(axis=1)
    return np.flatnonzero(starts)

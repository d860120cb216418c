"""The random cycle that the latency probes of every device follow."""

import numpy as np
from numpy.typing import NDArray

from roofmark.backends.cpu import memory


def random_cycle(
    footprint_bytes: int, line_bytes: int, seed: int
) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Words of which each line's first holds the next line's index, and those indices in order."""
    lines, words_per_line = max(2, footprint_bytes // line_bytes), line_bytes // 8
    order = np.random.default_rng(seed).permutation(lines).astype(np.uint64) * words_per_line
    links = memory.huge(lines * words_per_line, np.uint64)
    links[order] = np.roll(order, -1)
    return links, order

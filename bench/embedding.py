"""The embedding workload beside its peers."""

from collections.abc import Iterator

from bench.peers import cases, row
from bench.tables import Row


def rows() -> Iterator[Row]:
    for ours, peers in cases("embedding", "--dim", "64,128"):
        yield row(ours, peers, "dtype", "dim", "threads")

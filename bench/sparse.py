"""The sparse workload beside its peers."""

from collections.abc import Iterator

from bench.peers import cases, row
from bench.tables import Row


def rows() -> Iterator[Row]:
    for ours, peers in cases("sparse"):
        yield row(ours, peers, "tensor", "threads")

"""The compression workload beside its peers."""

from collections.abc import Iterator

from bench.peers import cases, row
from bench.tables import Row


def rows() -> Iterator[Row]:
    for ours, peers in cases("compress", "--chunk-size", "4KiB,64KiB"):
        yield row(ours, peers, "chunk_size", "threads") | {"Library": ours.metrics["library"]}

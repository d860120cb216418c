"""The elementwise workload beside its peers."""

from collections.abc import Iterator

from bench.peers import all_threads, cases, row
from bench.tables import Row, verdict
from roofmark.core.units import format_seconds


def rows() -> Iterator[Row]:
    sweeps = ["--layout", "contiguous,transposed,broadcast,sliced"], ["--dtype", "float16"]
    for sweep in sweeps:
        for ours, peers in cases("elementwise", "--alpha", "1.5", *sweep, threads=[all_threads()]):
            over_pytorch = peers["pytorch"].median_s / ours.median_s
            over_best = min(peer.median_s for peer in peers.values()) / ours.median_s
            targets = {
                ("float32", "contiguous"): [
                    verdict("90% of roof", ours.roof.fraction >= 0.9),
                    verdict("1.3x PyTorch", over_pytorch >= 1.3),
                ],
                ("float32", "transposed"): [verdict("4x PyTorch", over_pytorch >= 4)],
            }.get((ours.params["dtype"], ours.params["layout"]))
            target = "; ".join(targets or [verdict("1.2x the best", over_best >= 1.2)])
            yield row(ours, peers, "shape", "dtype", "layout") | {"Target": target}
    for ours, peers in cases("elementwise", "--alpha", "1.5", "--shape", "1000", threads=[1]):
        figure = {"roofmark": format_seconds(ours.median_s)}
        target = {"Target": verdict("under 10 us", ours.median_s < 10e-6)}
        yield row(ours, peers, "shape", "dtype", "layout") | figure | target

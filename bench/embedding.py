"""Embedding bags on the standard grid beside PyTorch and FBGEMM, then memory and scaling."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import roofmark
from bench.peers import all_threads, cases, row
from bench.tables import Row, verdict

GRID = "--rows 1M --dim 64,128 --dtype int4,int8,fp16 --indices uniform,zipf"


def rows() -> Iterator[Row]:
    over_best, shares, highest = [], [], 0.0
    for ours, peers in cases("embedding", *GRID.split()):
        over_best.append(min(peer.median_s for peer in peers.values()) / ours.median_s)
        highest = max(highest, *(each.roof.fraction for each in (ours, *peers.values())))
        if ours.params["indices"] == "uniform":
            shares.append(ours.roof.fraction)
        yield row(ours, peers, "dtype", "dim", "indices", "threads")
    mean = statistics.geometric_mean(over_best)
    memory = max(_memory_ratio(dtype) for dtype in ("int4", "fp16"))
    scaling = _seconds(20480) / _seconds(2048)
    for name, figure, target, met in (
        ("Over the best peer, geometric mean", f"{mean:.2f}x", "1.25x", mean >= 1.25),
        ("Over the best peer, lowest", f"{min(over_best):.2f}x", "1.0x", min(over_best) >= 1),
        (
            "Share of roof on uniform indices: lowest, median",
            f"{min(shares):.0%}, {statistics.median(shares):.0%}",
            "80%",
            min(shares) >= 0.8,
        ),
        ("Highest share of any implementation", f"{highest:.0%}", "at most 100%", highest <= 1),
        ("Memory over tables plus batches", f"{memory:.2f}x", "at most 1.35x", memory <= 1.35),
        ("Time for ten times the batch", f"{scaling:.1f}x", "at most 11x", scaling <= 11),
    ):
        yield {"Case": name, "roofmark": figure, "Target": verdict(target, met)}


def _run(*arguments: str) -> tuple[roofmark.Result, int]:
    """Our result, and the worker's peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        options = "--device", "cpu", "--threads", str(all_threads()), "--json", str(path)
        command = [sys.executable, "-m", "roofmark", "embedding", *arguments, *options]
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        return roofmark.load(path).results[0], 1024 * usage.ru_maxrss


def _memory_ratio(dtype: str) -> float:
    """What a case takes beyond the interpreter, which a case of one lookup shows."""
    for _ in range(2):  # The first may compile.
        _, interpreter_bytes = _run("--dtype", dtype, "--rows", "1", "--batch", "1")
    result, peak_bytes = _run("--dtype", dtype, "--rows", "1M")
    batch_bytes = 4 * result.items + 8 * result.items // result.params["bag"]
    held = result.metrics["table_bytes"] + result.metrics["batches"] * batch_bytes
    return (peak_bytes - interpreter_bytes) / held


def _seconds(batch: int) -> float:
    """In units of the roof's time for one lookup, since memory speed drifts between runs."""
    result, _ = _run("--dtype", "int8", "--rows", "1M", "--batch", str(batch), "--budget", "2s")
    return result.median_s * result.roof.items_per_s

"""What the default run costs: time, memory and compilation, from an empty cache and a full one."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

import roofmark
from bench.tables import Row, verdict

PROGRAM = Path(sys.executable).with_name("roofmark")


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        cache, path = Path(folder, "cache"), Path(folder, "run.json")
        first_s, first_bytes = _run(cache, path)
        before = _entries(cache)
        second_s, second_bytes = _run(cache, path)
        compiled = len(_entries(cache) - before)
        results = roofmark.load(path).results
    highest = max(result.roof.fraction for result in results if result.roof)
    peak_gb = max(first_bytes, second_bytes) / 1e9
    help_s = statistics.median(_help_s() for _ in range(11))
    for name, figure, target, met in (
        ("First run", f"{first_s:.0f} s", "under 180 s", first_s < 180),
        ("Second run", f"{second_s:.0f} s", "under 60 s", second_s < 60),
        (
            "Kernels compiled by the second run",
            f"{compiled} of {len(before)}",
            "none",
            not compiled,
        ),
        ("Peak memory, all processes", f"{peak_gb:.2f} GB", "under 4 GB", peak_gb < 4),
        ("Highest share of a roof", f"{highest:.0%}", "at most 105%", highest <= 1.05),
        ("`roofmark --help`", f"{help_s:.2f} s", "under 0.3 s", help_s < 0.3),
    ):
        yield {"Measure": name, "Figure": figure, "Target": verdict(target, met)}


def _run(cache: Path, path: Path) -> tuple[float, int]:
    """Seconds, and the sum of each process's own peak, which the kernel keeps."""
    started = time.perf_counter()
    process = psutil.Popen(
        [PROGRAM, "run", "--device", "cpu", "--json", path],
        env=os.environ | {"ROOFMARK_CACHE_DIR": str(cache)},
        stdout=subprocess.DEVNULL,
    )
    peaks = {}
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            for member in (process, *process.children()):
                status = Path(f"/proc/{member.pid}/status").read_text()
                peaks[member.pid] = 1024 * int(status.split("VmHWM:")[1].split()[0])
        time.sleep(0.25)
    if process.returncode:
        raise RuntimeError(f"the default run exited with status {process.returncode}")
    return time.perf_counter() - started, sum(peaks.values())


def _entries(cache: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in cache.rglob("*") if path.is_file()}


def _help_s() -> float:
    started = time.perf_counter()
    subprocess.run([PROGRAM, "--help"], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started

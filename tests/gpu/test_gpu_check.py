"""scripts/gpu-check, with made-up steps and made-up results."""

import runpy
import sys

import pytest

from roofmark.core.results import Result


@pytest.fixture
def script(pytestconfig):
    return runpy.run_path(str(pytestconfig.rootpath / "scripts/gpu-check"))["main"].__globals__


def test_it_carries_on_past_a_failure_and_a_hang(script, tmp_path, capsys):
    def steps(device, folder):
        yield "fails", 1, [sys.executable, "-c", "raise SystemExit(3)"]
        yield "hangs", 1, [sys.executable, "-c", "import time; time.sleep(600)"]
        yield "absent", 1, None
        yield "passes", 60, [sys.executable, "-c", "print('logged')"]

    script.update(steps=steps, TOTAL_S=66)
    assert script["main"](tmp_path, "cpu") == 1
    table = " ".join(capsys.readouterr().out.split())
    for row in (
        "fails FAILED, status 3",
        "hangs FAILED, out of time",
        "absent not run",
        "passes ok",
    ):
        assert row in table
    assert "logged" in (tmp_path / "log.txt").read_text()


def test_the_table_has_the_ratios_that_the_targets_need(script):
    def row(case, name="roofmark", status="ok", params=None, **figures):
        return Result("peak", case, params or {}, "cuda:0", name, status, **figures)

    paper, pinned = {"paper_gflop_per_s": 1000, "paper_mhz": 2000}, {"host_memory": "pinned"}
    results = [
        row("compute/fp32", gflop_per_s=450, metrics=paper, warnings=["Too hot."]),
        row("bandwidth/copy", gb_per_s=220),
        row("transfer/device_to_device", gb_per_s=100),
        row("transfer/host_to_device", params=pinned, gb_per_s=50, median_s=1),
        row("transfer/host_to_device", "pytorch", params=pinned, gb_per_s=25, median_s=2),
        row("gather", "cupy", "skipped", reason="it is missing"),
    ]
    table = dict(script["figures"](results, [1000]))
    assert table["compute/fp32"] == "450 GFLOP/s, 45% of paper, 90% at 1000 MHz"
    assert table["bandwidth/copy"] == "220 GB/s, 1.10x the driver's"
    assert table["transfer/host_to_device pinned"] == "50.0 GB/s, 2.00x pytorch"
    assert (table["gather (cupy)"], table["warning"]) == ("SKIPPED: it is missing", "Too hot.")

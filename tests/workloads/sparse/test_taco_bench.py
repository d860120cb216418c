import csv
import json

import pytest

from roofmark.cli.compat.taco_bench import _matrices

SUFFIX = "/iterations:1/repeats:10/real_time"


@pytest.fixture
def taco_bench(command, tmp_path, monkeypatch):
    (tmp_path / "FROSTT").mkdir()
    (tmp_path / "FROSTT/nips.tns").write_text("1 1 2 1.5\n1 1 3 2\n2 3 1 -4\n")
    monkeypatch.setenv("TACO_TENSOR_PATH", str(tmp_path))
    return lambda *arguments: command("compat", "taco-bench", *arguments)


def test_the_list_and_its_filter(taco_bench):
    names = taco_bench("--benchmark_list_tests").out.splitlines()
    assert len(names) == 20
    assert f"bench_frostt_ufunc/chicaco_crime{SUFFIX}" in names
    assert f"bench_ufunc_sparse/rightShift_0.01/8000{SUFFIX}" in names
    others = taco_bench("--benchmark_list_tests=true", "--benchmark_filter=-_sparse")
    assert others.out.splitlines() == names[-4:]


def test_aggregates_on_the_console_and_in_a_file(taco_bench, tmp_path):
    outcome = taco_bench(
        "--benchmark_filter=nips|xor.*/250/", "--synthetic", f"--benchmark_out={tmp_path}/o.json"
    )
    assert outcome.status == 0
    assert "include assembling" in outcome.err
    rows = json.loads((tmp_path / "o.json").read_text())["benchmarks"]
    assert [row["name"] for row in rows] == [
        f"{name}{SUFFIX}_{aggregate}"
        for name in ("bench_ufunc_sparse/xor_0.01/250", "bench_frostt_ufunc/nips")
        for aggregate in ("mean", "median", "stddev")
    ]
    assert [row["label"].startswith("synthetic") for row in rows] == [True] * 3 + [False] * 3
    for row, line in zip(rows, outcome.out.splitlines()[3:], strict=True):
        assert row["name"] == f"{row['run_name']}_{row['aggregate_name']}"
        assert (row["run_type"], row["iterations"], row["time_unit"]) == ("aggregate", 10, "us")
        assert float(line.split()[1]) == pytest.approx(row["real_time"], rel=0.01)


def test_tacos_own_random_files_are_used(taco_bench, tmp_path):
    (tmp_path / "random").mkdir()
    for ending in (".tns", "-1.tns"):
        (tmp_path / f"random/250x250-0.01{ending}").write_text("1 1 1\n7 9 1\n")
    outcome = taco_bench(
        "--benchmark_filter=Shift.*/250/", "--benchmark_repetitions=1", "--benchmark_format=json"
    )
    (row,) = json.loads(outcome.out)["benchmarks"]
    assert (row["run_type"], row["label"]) == ("iteration", "includes assembly")
    assert row["name"].endswith("repeats:1/real_time")


def test_fractions_stay_entries_and_a_lone_file_is_shifted(tmp_path, monkeypatch):
    (tmp_path / "random").mkdir()
    (tmp_path / "random/250x250-0.01.tns").write_text("1 1 0.5\n7 250 3.5\n")
    monkeypatch.setenv("TACO_TENSOR_PATH", str(tmp_path))
    (a, b), label = _matrices(250)
    assert (a.data.tolist(), b.coords.T.tolist()) == ([1, 3], [[0, 1], [6, 0]])
    assert "shifted" in label


def test_a_missing_matrix_is_an_error_row(taco_bench, monkeypatch):
    missing = taco_bench("--benchmark_filter=xor.*/250/")
    monkeypatch.delenv("TACO_TENSOR_PATH")
    for outcome in (missing, taco_bench("--benchmark_filter=xor.*/250/")):
        assert outcome.status == 1
        assert "set TACO_TENSOR_PATH to the folder that has random/250x250-0.01.tns" in outcome.out


def test_a_missing_tensor_is_an_error_row(taco_bench, monkeypatch):
    arguments = "--benchmark_filter=nips|uber", "--benchmark_format=csv"
    outcome = taco_bench(*arguments)
    rows = list(csv.DictReader(outcome.out.splitlines()))
    assert (outcome.status, [row["error_occurred"] for row in rows]) == (1, ["", "", "", "true"])
    assert "uber-pickups.tns is not a file; set TACO_TENSOR_PATH" in rows[3]["error_message"]
    monkeypatch.delenv("TACO_TENSOR_PATH")
    outcome = taco_bench("--benchmark_filter=nips")
    assert outcome.status == 1
    assert "ERROR OCCURRED: 'cannot run: set TACO_TENSOR_PATH" in outcome.out


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--benchmark_filter=(", "not a regex"),
        ("--benchmark_filter=nothing", "no benchmark matches"),
        ("--benchmark_repetitions=0", "--benchmark_repetitions"),
        ("--benchmark_format=xml", "invalid choice"),
        ("--benchmark_out=no/such/folder/o.json", "cannot write"),
        ("--frobnicate", "--frobnicate"),
    ],
)
def test_bad_usage(taco_bench, argument, message):
    outcome = taco_bench(argument)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err

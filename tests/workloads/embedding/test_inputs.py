import numpy as np
import pytest

from roofmark import InputError
from roofmark.workloads.embedding import generate, traces

TRACE = {
    "indices": np.array([5, 1, 2, -1, 7, 0, 3]),
    "offsets": np.array([0, 1, 3, 3, 4, 5, 5, 6, 7]),
    "lengths": np.array([[1, 2, 0, 1], [1, 0, 1, 1]]),
}


@pytest.fixture
def path(tmp_path):
    np.savez_compressed(tmp_path / "trace.npz", **TRACE)
    return tmp_path / "trace.npz"


def test_a_trace_is_sliced_folded_and_subset(path):
    trace = traces.read(path)
    assert trace.row_counts() == [6, 8]
    assert [(b.indices.tolist(), b.offsets.tolist()) for b in trace.batches(2)] == [
        ([5, 1, 2, 7], [0, 1, 3, 4, 4]),
        ([-1, 0, 3], [0, 0, 1, 2, 3]),
    ]
    assert traces.read(path, 4).first_tables(1).indices.tolist() == [1, 1, 2, -1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lengths": None}, "has no 'lengths'"),
        ({"lengths": np.ones(8, int)}, "lengths has shape"),
        ({"lengths": np.ones((2, 4), int)}, "table 0, bag 1: lengths and offsets disagree"),
        ({"indices": np.arange(6)}, "last offset is 7"),
        ({"indices": np.ones(7)}, "integers"),
        ({"indices": np.array([{}] * 7)}, "not a trace"),
    ],
)
def test_bad_traces(path, changes, message):
    np.savez(path, **{key: value for key, value in (TRACE | changes).items() if value is not None})
    with pytest.raises(InputError, match=message):
        traces.read(path)


def test_a_truncated_trace(path):
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="cut short"):
        traces.read(path)


def test_zipf_ranks_follow_their_law_and_are_scattered():
    (batch,) = generate.random_batches(1, 10_000, (20, 20), 1000, "zipf", 0)
    counts = np.bincount(batch.indices, minlength=1000)
    weights = np.arange(1, 1001) ** -1.05
    assert np.sort(counts)[::-1][:5] == pytest.approx(
        weights[:5] / weights.sum() * 200_000, rel=0.05
    )
    assert np.ptp(np.argsort(counts)[-5:]) > 500


def test_generated_cases_count_their_work(measure):
    (row,) = measure(
        "embedding",
        "--dtype",
        "int8",
        "--tables",
        "3",
        "--rows",
        "999",
        "--batch",
        "50",
        "--bag",
        "7",
    )
    assert (row["items"], row["bytes_written"]) == (1050, 50 * 3 * 64 * 4)
    assert row["bytes_read"] == 1050 * (68 + 4) + 151 * 8
    assert row["metrics"]["synthetic"]


def test_the_goodbooks_trace(measure, data):
    results = measure("embedding", "--trace", data / "embedding/goodbooks_tokens_t3_bs10000.npz")
    assert [(row["items"], row["verified"]) for row in results] == [(187_340, True)] * 3
    assert "fit in cache" in results[0]["warnings"][0]


def test_unsigned_hashes_fold(path):
    np.savez(path, **TRACE | {"indices": np.full(7, 2**64 - 3, np.uint64)})
    assert traces.read(path, 1000).indices.tolist() == [(2**64 - 3) % 1000] * 7

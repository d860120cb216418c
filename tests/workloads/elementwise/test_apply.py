import numpy as np
import pytest

from roofmark import InputError
from roofmark.workloads import elementwise
from roofmark.workloads.elementwise import api


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("count", [0, 1, 31, 33, 100_003])
def test_add_at_any_length_and_alignment_on_any_host(monkeypatch, count, streaming):
    monkeypatch.setattr(api, "_cache_bytes", lambda threads: 0 if streaming else 1 << 40)
    a, b = np.random.default_rng(0).normal(size=(2, count)).astype(np.float32)
    for skip in range(3):
        room = np.zeros(count + 4, np.float32)
        elementwise.add(a, b, 2.0, room[skip : skip + count], threads=3)
        assert np.array_equal(room, np.pad(a + 2 * b, (skip, 4 - skip)))


def test_bad_arguments():
    with pytest.raises(InputError, match="shape"):
        elementwise.add(np.ones(3, "f4"), np.ones(4, "f4"))

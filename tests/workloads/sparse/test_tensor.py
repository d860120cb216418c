import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from roofmark import InputError
from roofmark.workloads import sparse

DENSE = np.array([[0, 1.5, 0], [-2, 0, np.nan]])


@given(st.data(), st.lists(st.integers(0, 63), min_size=1, max_size=6))
def test_any_shape_keeps_its_coordinates_sorted_and_adds_duplicates(data, bits):
    shape = [data.draw(st.integers(2**n // 2 + 1, min(2**n, 2**63 - 1))) for n in bits]
    indices = [st.sampled_from([0, dim - 1]) | st.integers(0, dim - 1) for dim in shape]
    places = data.draw(st.lists(st.tuples(*indices), min_size=1, max_size=12))
    tensor = sparse.Tensor(np.array(places).T, np.ones(len(places)), shape)
    found = zip(map(tuple, tensor.coords.T.tolist()), tensor.data, strict=True)
    assert list(found) == [(place, places.count(place)) for place in sorted(set(places))]


def test_uint8_coordinates_do_not_overflow_and_nothing_is_shared():
    coords, data = np.array([[0, 24], [3, 24]], np.uint8), np.array([1.0, 2.0])
    tensor = sparse.Tensor(coords, data, (25, 25))
    coords[:], data[:] = 0, 0
    assert ((tensor + tensor).coords.tolist(), tensor.data.tolist()) == ([[0, 24], [3, 24]], [1, 2])


def test_booleans_are_stored_as_0_or_1():
    tensor = sparse.Tensor([[0, 1, 2]], np.array([2, 0, 255], np.uint8).view(bool), (3,))
    assert tensor.data.view(np.uint8).tolist() == [1, 0, 1]


@pytest.mark.parametrize(("fill", "nnz"), [(0, 3), (-0.0, 3), (np.nan, 5), (1.5, 5)])
def test_to_and_from_numpy(fill, nnz):
    tensor = sparse.Tensor.from_numpy(DENSE, fill)
    assert tensor.nnz == nnz
    np.testing.assert_array_equal(tensor.to_numpy(), DENSE, strict=True)
    np.testing.assert_array_equal(tensor.astype("f4").to_numpy(), DENSE.astype("f4"), strict=True)


@pytest.mark.parametrize(
    "kind", ["csr_array", "csc_matrix", "coo_array", "dok_array", "lil_matrix"]
)
def test_to_and_from_scipy(kind):
    tensor = sparse.Tensor.from_scipy(getattr(scipy.sparse, kind)(DENSE))
    np.testing.assert_array_equal(tensor.to_numpy(), DENSE)
    np.testing.assert_array_equal(tensor.to_scipy().toarray(), DENSE)


@pytest.mark.parametrize("kind", ["coo", "gcxs", "dok"])
def test_to_and_from_pydata(kind):
    pydata = pytest.importorskip("sparse", reason="pydata/sparse comes with the `peers` extra")
    tensor = sparse.Tensor.from_pydata(pydata.COO.from_numpy(DENSE, fill_value=1.5).asformat(kind))
    assert (tensor.nnz, tensor.fill_value) == (5, 1.5)
    np.testing.assert_array_equal(tensor.to_pydata().todense(), DENSE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sparse.Tensor([[0, 3]], [1, 1], (3,)), "entry 1 has coordinate 3"),
        (lambda: sparse.Tensor([[-1]], [1], (3,)), "coordinate -1"),
        (lambda: sparse.Tensor([[0.5]], [1], (3,)), "integers"),
        (lambda: sparse.Tensor([[0]], [1, 2], (3,)), "data must be 1"),
        (lambda: sparse.Tensor([[0]], [1], (3,), 0.5), "fill_value"),
        (lambda: sparse.Tensor([[0]], [1], (2**62,)).to_numpy(), "dense array needs"),
        (lambda: sparse.Tensor([[0]], [1], (3,), 1).to_scipy(), "this fill is 1"),
        (lambda: sparse.Tensor([[0]], [1.0], (3,), np.complex128(1j)), "fill_value"),
        (lambda: sparse.Tensor([[0]], [1], (3,)).astype("nope"), "cannot cast"),
        (lambda: sparse.Tensor.from_scipy(DENSE), "expected a SciPy"),
        (lambda: sparse.Tensor.from_pydata(DENSE), "expected a pydata"),
        (lambda: np.add.reduce(sparse.Tensor([[0]], [1], (3,))), "plain call"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()

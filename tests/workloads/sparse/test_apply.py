import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roofmark import InputError
from roofmark.core.errors import WrongResultError
from roofmark.workloads import sparse
from roofmark.workloads.sparse import generate, reference

FLOATS = [0.0, -0.0, 1.0, -1.0, 2.5, np.nan, np.inf, -np.inf, 1e-310]
CASES = [
    (np.add, "f8", "f8"), (np.add, "f4", "i2"), (np.add, "i1", "i1"), (np.add, "?", "?"),
    (np.logical_xor, "f8", "f8"), (np.logical_xor, "?", "i8"),
    (np.ldexp, "f8", "i8"), (np.ldexp, "f4", "i4"), (np.ldexp, "i8", "i8"),
]  # fmt: skip


def dense(tensor):
    array = np.full(tensor.shape, tensor.fill_value, tensor.data.dtype)
    array[tuple(tensor.coords)] = tensor.data
    return array


def random_tensor(random, shape, dtype):
    choices = np.array(FLOATS if dtype[0] == "f" else [0, 1, -1, 2, 100]).astype(dtype)
    coords = np.array(np.nonzero(random.random(shape) < random.choice([0, 0.1, 0.6, 1])))
    return sparse.Tensor(
        coords, random.choice(choices, coords.shape[1]), shape, random.choice(choices)
    )


def assert_matches_dense(ufunc, x, y, shape, threads, seed):
    random = np.random.default_rng(seed)
    a, b = random_tensor(random, shape, x), random_tensor(random, shape, y)
    with np.errstate(all="ignore"):
        expected = ufunc(dense(a), dense(b))
    for result in (sparse.apply(ufunc, a, b, threads=threads), reference.apply(ufunc, a, b)):
        np.testing.assert_array_equal(dense(result), expected, strict=True)
        fill = result.fill_value
        assert len(result.data) == np.sum(
            expected == expected if fill != fill else expected != fill
        )
        assert (np.diff(np.ravel_multi_index(tuple(result.coords), shape)) > 0).all()


@pytest.mark.parametrize(("ufunc", "x", "y"), CASES)
@settings(max_examples=25)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.integers(0, 2**32))
def test_kernel_and_reference_match_dense_numpy(ufunc, x, y, shape, seed):
    assert_matches_dense(ufunc, x, y, tuple(shape), 1, seed)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_many_blocks_on_any_host(threads):
    for seed in range(12):
        assert_matches_dense(np.add, "f8", "f8", (300, 301), threads, seed)


@pytest.mark.parametrize(("dtype", "exponent_dtype"), [("f8", "i8"), ("f4", "i4")])
def test_ldexp_is_exact_at_every_exponent(dtype, exponent_dtype):
    info, extreme = np.finfo(dtype), np.iinfo(exponent_dtype)
    values = [
        *np.random.default_rng(0).normal(size=20),
        info.max,
        info.tiny,
        info.smallest_subnormal,
        1 + info.eps,
    ]
    exponents = [*range(-2200, 2200), extreme.min, extreme.max]
    x, y = (
        each.ravel()
        for each in np.meshgrid(np.array(values, dtype), np.array(exponents, exponent_dtype))
    )
    a, b = (sparse.Tensor([np.arange(len(x))], data, [len(x)]) for data in (x, y))
    with np.errstate(all="ignore"):
        assert np.array_equal(dense(sparse.apply(np.ldexp, a, b)), np.ldexp(x, y))


@pytest.mark.parametrize(
    "shape", [generate.FROSTT["lbnl-network"].shape, (2**32, 2**32), (2**62, 5, 2**62)], ids=str
)
def test_shapes_of_2_to_the_64_cells_and_more(shape):
    random = np.random.default_rng(0)
    choices = [np.array([0, 1, 2, dim - 1]) for dim in shape]
    tensors, expected = [], {}
    for _ in range(2):
        coords = np.array([random.choice(each, 300) for each in choices])
        tensors.append(sparse.Tensor(coords, np.ones(300), shape))
        for place in map(tuple, coords.T.tolist()):
            expected[place] = expected.get(place, 0) + 1
    for result in (sparse.apply(np.add, *tensors), reference.apply(np.add, *tensors)):
        found = zip(map(tuple, result.coords.T.tolist()), result.data, strict=True)
        assert list(found) == sorted(expected.items())


def test_the_constructor_sorts_adds_and_copies():
    coords, data = np.array([[24, 0, 24], [24, 3, 24]], np.uint8), np.array([1.0, 2.0, 4.0])
    tensor = sparse.Tensor(coords, data, (25, 25))
    assert (tensor.coords.tolist(), tensor.data.tolist(), tensor.nnz) == (
        [[0, 24], [3, 24]],
        [2, 5],
        2,
    )
    assert data.tolist() == [1, 2, 4]


def test_the_check_notices_a_moved_entry():
    a, b = (sparse.Tensor([[0, last]], [1.0, 2.0], (9,)) for last in (4, 5))
    with pytest.raises(WrongResultError, match="coords"):
        reference.check(b, reference.apply(np.add, a, sparse.Tensor([[]], [], (9,))))


ONE = sparse.Tensor([[0]], [1.0], (3,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sparse.apply(np.add, ONE, sparse.Tensor([[0]], [1.0], (4,))), "shapes"),
        (lambda: sparse.apply(np.ldexp, ONE, ONE), "NumPy has no ldexp of float64 and float64"),
        (lambda: sparse.apply(np.sin, ONE, ONE), "cannot apply"),
        (lambda: sparse.apply(np.add, ONE, np.ones(3)), "Tensor"),
        (lambda: sparse.Tensor([[0, 3]], [1, 1], (3,)), "entry 1 has coordinate 3"),
        (lambda: sparse.Tensor([[-1]], [1], (3,)), "coordinate -1"),
        (lambda: sparse.Tensor([[0.5]], [1], (3,)), "integers"),
        (lambda: sparse.Tensor([[0]], [1, 2], (3,)), "data must be 1"),
        (lambda: sparse.Tensor([[0]], [1], (3,), 0.5), "fill_value"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("name", ["nips", "chicago-crime", "lbnl-network"])
def test_stand_ins_have_the_count_and_unpredictable_neighbours(name):
    tensor = generate.synthetic(generate.FROSTT[name].shape, 50_000, 0)
    a, b = generate.operands(tensor, np.add, "all")
    assert tensor.nnz == b.nnz == 50_000
    assert 0.25 < 2 - len(reference.apply(np.add, a, b).data) / 50_000 < 0.5


def test_shift_rules():
    tensor = sparse.Tensor([[0] * 3, [0] * 3, [0, 1, 2]], [0.5, 2.9, -3.0], (1, 1, 3))
    assert dense(generate.operands(tensor, np.ldexp, "all")[1]).ravel().tolist() == [-3, 0, 2]
    a, b = generate.operands(tensor, np.add, "even")
    assert (dense(a).ravel().tolist(), dense(b).ravel().tolist()) == ([1, 2, -3], [2, 4, 0])

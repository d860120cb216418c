import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roofmark import InputError
from roofmark.core.errors import WrongResultError
from roofmark.core.verify import expect
from roofmark.workloads import embedding
from roofmark.workloads.embedding import reference

RANDOM = np.random.default_rng(0)


def bags(tables, batch, longest, seed, dtype=np.int32):
    random = np.random.default_rng(seed)
    lengths = random.integers(0, longest + 1, (len(tables), batch))
    indices = [
        random.integers(-1, rows, n)
        for rows, n in zip(tables.rows, lengths.sum(axis=1), strict=True)
    ]
    return np.concatenate(indices).astype(dtype), np.append(0, lengths.cumsum())


def rows_of(tables, table=0):
    """Every row of one table, through the kernel."""
    count, before = tables.rows[table], sum(tables.dims[:table])
    offsets = np.clip(np.arange(len(tables) * count + 1) - table * count, 0, count)
    return embedding.lookup(tables, np.arange(count), offsets)[
        :, before : before + tables.dims[table]
    ]


@pytest.fixture(scope="module")
def mixed():
    formats = [("int4", 1), ("int4", 67), ("int4", 67), ("int8", 64), ("int8", 300), ("fp16", 13)]
    weights = [RANDOM.normal(size=(40 + dim, dim)) for _, dim in formats]
    return embedding.quantize(weights, [dtype for dtype, _ in formats])


@settings(max_examples=60)
@given(st.integers(0, 70), st.integers(0, 40), st.integers(1, 5), st.integers(0, 2**32))
def test_sums_match_the_reference_on_any_host(mixed, batch, longest, threads, seed):
    indices, offsets = bags(mixed, batch, longest, seed)
    reference.check(
        embedding.lookup(mixed, indices, offsets, threads=threads), mixed, indices, offsets
    )


def test_the_reference_notices_one_row_in_twenty(mixed):
    indices, offsets = bags(mixed, 8, 20, 1)
    output = embedding.lookup(mixed, indices, offsets)
    indices[np.argmax(indices >= 0)] = -1
    with pytest.raises(WrongResultError):
        reference.check(output, mixed, indices, offsets)


def test_weights_means_and_strided_int64_inputs():
    tables = embedding.quantize([RANDOM.normal(size=(50, 64))] * 2, "int8")
    indices, offsets = bags(tables, 30, 9, 2, np.int64)
    weights = RANDOM.normal(size=len(indices)).astype(np.float16)
    sums, tolerance = reference.pool(tables, indices, offsets, weights)
    strided = np.repeat(indices, 2)[::2], np.repeat(offsets, 2).astype(np.int32)[::2]
    expect(embedding.lookup(tables, *strided, weights=weights), sums, tolerance)
    lengths = np.repeat(np.diff(offsets).reshape(2, 30).T, 64, axis=1)
    means = embedding.lookup(tables, indices, offsets, "mean", weights)
    expect(means, sums / np.maximum(lengths, 1), tolerance)


def test_a_half_output_is_clipped_on_request():
    tables = embedding.quantize([np.full((1, 13), 60000.0)], "fp16")
    out = embedding.lookup(tables, np.zeros(2, "i4"), [0, 2], out_dtype="float16", clip=True)
    assert out.dtype == np.float16
    assert (out == 65504).all()


@pytest.mark.parametrize(("dtype", "levels"), [("int4", 15), ("int8", 255)])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e7, 0), (1, 1000), (0, 0.1)])
def test_quantizing_errs_by_half_a_step(dtype, levels, scale, shift):
    weights = (RANDOM.normal(size=(20, 64)) * scale + shift).astype(np.float32)
    step = np.ptp(weights, axis=1, keepdims=True) / levels
    error = abs(rows_of(embedding.quantize([weights], dtype)) - weights)
    assert (error <= 0.53 * step + 2e-7 * abs(weights).max()).all()


@pytest.mark.parametrize(
    ("layout", "dtype", "header", "row_bytes"),
    [
        ("fbgemm", "int8", "f2", 68), ("fbgemm", "int4", "f2", 36), ("fbgemm", "int4", "f2", 48),
        ("torch", "int8", "f4", 72), ("torch", "int4", "f2", 36),
        ("glow", "int8", "f4", 72), ("glow", "int4", "f4", 40),
    ],
)  # fmt: skip
def test_other_libraries_layouts(layout, dtype, header, row_bytes):
    codes = RANDOM.integers(16, size=(5, 64), dtype=np.uint8)
    pairs = RANDOM.normal(size=(5, 2)).astype(header)
    parts = [
        pairs.view(np.uint8),
        codes if dtype == "int8" else codes[:, ::2] + 16 * codes[:, 1::2],
    ]
    rows = np.hstack(parts[::-1] if layout == "torch" else parts)
    rows = np.pad(rows, [(0, 0), (0, row_bytes - rows.shape[1])])
    expected = codes * pairs[:, :1].astype(float) + pairs[:, 1:]
    expect(rows_of(embedding.from_rows([rows], [64], dtype, layout)), expected, 4e-6)


@pytest.mark.parametrize(
    ("indices", "offsets", "message"),
    [
        ([], [0, 2, 0], "table 1, bag 0: offsets decrease"),
        ([0] * 5, [0, 3, 2, 5, 5], "table 0, bag 1: offsets decrease"),
        ([0] * 5, [0, 2**40, 5], "table 1, bag 0: offsets decrease"),
        ([0] * 5, [0, -(2**40), 5], "table 0, bag 0: offsets decrease"),
        ([0, 1], [1, 1, 2], "first offset is 1"),
        ([0, 1, 2], [0, 1, 2], "last offset is 2, but there are 3"),
        ([0, 1], [0, 1, 2, 2], "2 tables need"),
        ([0, 1], [], "2 tables need"),
        ([0, 4], [0, 1, 2], "table 1, bag 0: index 4 is outside its 4 rows"),
        ([9, -2, 0], [0, 1, 2, 3, 3], "table 0, bag 1: index -2"),
        ([2**31 - 1, 0], [0, 1, 2], "index 2147483647"),
    ],
)
def test_bad_lookups_name_the_place_on_any_host(indices, offsets, message):
    tables = embedding.quantize([np.ones((10, 13)), np.ones((4, 13))], "fp16")
    arrays = np.array(indices, np.int32), np.array(offsets, np.int64)
    with pytest.raises(InputError, match=message):
        embedding.lookup(tables, *arrays)
    assert [array.tolist() for array in arrays] == [indices, offsets]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: embedding.lookup(t, [0.5], [0, 1]), "integers"),
        (lambda t: embedding.lookup(t, np.array([2**64 - 1], "u8"), [0, 1]), "out of range"),
        (lambda t: embedding.lookup(t, [0], [0, 1], weights=[1, 2]), "weights must be 1"),
        (lambda t: embedding.lookup(t, [0], [0, 1], "max"), "no pooling"),
        (lambda t: embedding.lookup(t, [0], [0, 1], threads=0), "threads"),
        (lambda t: embedding.quantize([np.array([[1, np.nan]])], "int8"), "row 0 has a NaN"),
        (lambda t: embedding.quantize([np.array([[1], [1e5]])], "fp16"), "row 1 has"),
        (lambda t: embedding.quantize(np.ones((3, 4)), "int8"), "list of 2-D arrays"),
        (lambda t: embedding.lookup(t, [[1], [1, 2]], [0, 1]), "not an array"),
        (lambda t: embedding.quantize(None, "int8"), "list of 2-D arrays"),
        (lambda t: embedding.quantize([], "int8"), "at least one"),
        (lambda t: embedding.quantize([np.ones((3, 4))], "int3"), "no table dtype"),
        (lambda t: embedding.from_rows([np.ones((3, 70), "u1")], [64], "int8"), "are 68 uint8"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call(embedding.quantize([np.ones((2, 13))], "fp16"))


@pytest.mark.parametrize("rows", [1, 1000])
def test_the_check_of_a_long_bag_still_notices_one_row(rows):
    tables = embedding.quantize([RANDOM.normal(size=(rows, 64))], "int8")
    indices, offsets = RANDOM.integers(rows, size=3000, dtype="i4"), np.array([0, 3000])
    reference.check(embedding.lookup(tables, indices, offsets), tables, indices, offsets)
    with pytest.raises(WrongResultError):
        reference.check(embedding.lookup(tables, indices[1:], [0, 2999]), tables, indices, offsets)

"""Both engines, against the independent `lz4` and `zstandard` packages."""

import io

import lz4.block
import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from roofmark import InputError
from roofmark.core.errors import WrongResultError
from roofmark.workloads.compression import Batch, corpus, decode, encode, reference, system, wheel

TEXT = corpus.generate("text", 300_000, 0).tobytes()
AWKWARD = [b"", b"x", b"y" * 33, bytes(200_000), np.random.default_rng(0).bytes(70_000), TEXT]
THEIRS = {
    "lz4": (
        lambda plain: lz4.block.compress(plain, store_size=False),
        lambda packed, size: lz4.block.decompress(packed, uncompressed_size=size),
    ),
    "zstd": (
        zstandard.ZstdCompressor(write_checksum=True).compress,
        lambda packed, size: zstandard.decompress(packed),
    ),
}


@pytest.fixture(params=["lz4 system", "lz4 wheel", "zstd system", "zstd wheel"])
def codec(request, monkeypatch):
    name, engine = request.param.split()
    if engine == "wheel":
        monkeypatch.setattr(system, "load", lambda codec: None)
    elif not system.load(name):
        pytest.skip(f"this system has no lib{name}")
    return name


def plain(batch):
    return list(map(bytes, batch))


@pytest.mark.parametrize("threads", [1, 3])
def test_streams_cross_with_other_libraries_on_any_host(codec, threads):
    compress, decompress = THEIRS[codec]
    packed = encode(AWKWARD, codec, threads=threads)
    assert [decompress(bytes(p), len(c)) for p, c in zip(packed, AWKWARD, strict=True)] == AWKWARD
    assert plain(decode(packed, codec, threads=threads)) == AWKWARD
    assert plain(decode(list(map(compress, AWKWARD)), codec, threads=threads)) == AWKWARD
    assert plain(decode(packed, codec, sizes=list(map(len, AWKWARD)))) == AWKWARD
    assert not (packed.offsets % 16).any()


def test_levels_trade_size_for_speed(codec):
    sizes = [encode([TEXT], codec, level).nbytes for level in (-8, None, 9)]
    assert sizes[0] > sizes[1] > sizes[2]


def test_an_empty_batch(codec):
    assert len(decode(encode(Batch.split(b"", 64), codec), codec)) == 0


@pytest.mark.parametrize("known", [True, False])
def test_every_truncation_on_any_host_is_an_error_or_a_prefix(codec, known):
    good, whole = plain(encode([TEXT[:9], TEXT[:400]], codec))
    refused = 0
    for length in range(len(whole)):
        try:
            result = decode([good, whole[:length]], codec, [9, 400] if known else None)
        except InputError as error:
            refused += "chunk 1" in str(error)
        else:
            # A raw LZ4 block that is cut after its literals is a shorter valid block.
            assert (codec, known) == ("lz4", False)
            assert TEXT.startswith(result[1])
    assert refused > 0.8 * len(whole)


def test_a_wrong_size_names_the_chunk(codec):
    for size in (99, 101):
        with pytest.raises(InputError, match=r"chunk 0 .* size given"):
            decode(encode([TEXT[:100]], codec), codec, [size])


def test_zstd_frames_that_declare_no_size():
    stream = io.BytesIO()
    with zstandard.ZstdCompressor().stream_writer(stream, closefd=False) as writer:
        writer.write(bytes(500_000))
    two_frames = zstandard.compress(b"one") + zstandard.compress(b"two")
    assert plain(decode([stream.getvalue(), two_frames], "zstd")) == [bytes(500_000), b"onetwo"]


def test_an_absurd_declared_size_is_refused():
    frame = b"\x28\xb5\x2f\xfd\xe0" + (1 << 40).to_bytes(8, "little") + b"\x01\x00\x00"
    with pytest.raises(InputError, match="chunk 0"):
        decode([frame], "zstd")


@settings(max_examples=60)
@given(st.binary(max_size=300), st.integers(1, 400), st.integers(0, 3))
def test_split_aligns_and_loses_nothing(content, chunk_size, skip):
    batch = Batch.split(memoryview(content)[skip:], chunk_size)
    assert plain(batch) == [
        content[i : i + chunk_size] for i in range(skip, len(content), chunk_size)
    ]
    assert not ((batch.buffer.ctypes.data + batch.offsets) % 16).any()


def test_a_batch_is_a_sequence_over_any_buffer():
    array = np.arange(12, dtype=np.int32).reshape(3, 4).T
    batch = Batch.split(array, 20)
    assert b"".join(batch) == array.tobytes()
    assert (bytes(batch[-1]), len(batch[1:]), batch.nbytes) == (array.tobytes()[40:], 2, 48)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: encode([b"a"], "brotli"), "no codec"),
        (lambda: encode([b"a"], "lz4", 13), "no level 13"),
        (lambda: encode(b"abc", "lz4"), "Batch.split"),
        (lambda: encode(np.zeros(9, "u1"), "lz4"), "Batch.split"),
        (lambda: encode(["text"], "lz4"), "not str"),
        (lambda: decode([b"\x10a"], "lz4", [1, 2]), "1 chunks and 2 sizes"),
        (lambda: decode([b"\x10a"], "lz4", [1 << 40]), "limit"),
        (lambda: Batch.split(b"abc", 0), "positive"),
        (lambda: Batch(b"abc", [2], [2]), "outside the buffer"),
        (lambda: Batch(b"abc", [-1], [1]), "negative"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_check_notices_one_wrong_byte():
    original = Batch.split(TEXT, 4096)
    packed = encode(Batch.split(TEXT[:9000] + b"#" + TEXT[9001:], 4096), "lz4")
    with pytest.raises(WrongResultError, match="chunk 2 differs"):
        reference.check_packed(packed, packed.sizes, original, wheel.WheelEngine("lz4", 1))

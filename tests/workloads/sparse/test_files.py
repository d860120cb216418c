import gzip
import os

import numpy as np
import pytest

from roofmark import InputError
from roofmark.workloads import sparse
from roofmark.workloads.sparse import tns

CLEAN = "1 1 2 1.5\n2 3 1 -4\n2 3 4 0.25\n"
FORMS = {
    "clean": CLEAN,
    "CRLF and a BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(" ", "\t"),
    "commas": CLEAN.replace(" ", ","),
    "commas and spaces": CLEAN.replace(" ", ", "),
    "semicolons": CLEAN.replace(" ", ";"),
    "loose": "# caf\xe9, 2\n\n  2 3   4 2.5E-1 # last\n\n1 1 2 +1.5\n; note\n2 3 1 -4e0",
    "numpy.savetxt": "1.0e+00 1.0e+00 2.0e+00 1.5\n2.0 3.0 1.0 -4\n2.0 3.0 4.0 0.25\n",
    "extended FROSTT": "; note\n3 3\n2 3 4\n" + CLEAN,
    "ParTI": "3\n2 3 4\n" + CLEAN,
    "Tensor Toolbox": "SPTENSOR\n3 \n2 3 4 \n3 \n" + CLEAN,
}


@pytest.fixture
def read(tmp_path):
    def run(content, name="t.tns", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        tensor = sparse.read(tmp_path / name, **options)
        return tensor.shape, tensor.coords.T.tolist(), tensor.data.tolist()

    return run


@pytest.mark.parametrize("chunk_chars", [5, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_tensor(read, monkeypatch, form, chunk_chars):
    monkeypatch.setattr(tns, "_CHUNK_CHARS", chunk_chars)
    expected = (2, 3, 4), [[0, 0, 1], [1, 2, 0], [1, 2, 3]], [1.5, -4, 0.25]
    assert read(FORMS[form]) == expected
    assert read(gzip.compress(FORMS[form].encode()), "T.TNS.GZ") == expected


def test_shapes_from_a_header_a_pin_and_index_base_0(read):
    assert read("2 1\n5 6\n1 1 7\n") == ((5, 6), [[0, 0]], [7])
    assert read("1 1 7\n5 6 0\n") == ((5, 6), [[0, 0]], [7])
    assert read("0 2 7\n", index_base=0) == ((1, 3), [[0, 2]], [7])
    assert read("2 1\n5 6\n") == ((5,), [[1], [4]], [1, 6])


def test_duplicates_are_added_and_reported(read):
    with pytest.warns(UserWarning, match="2 duplicate"):
        assert read("1 1 1\n1 1 2\n1 1 4\n") == ((1, 1), [[0, 0]], [7])


@pytest.mark.parametrize("chunk_chars", [5, 1 << 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no entries"),
        ("# only this\n", "no entries"),
        ("# c\n1 1 1\n\n2 0 1\n", "line 4: index 0 .* --index-base 0"),
        ("1 1 1\n-2 1 1\n", "line 2: index -2"),
        ("1 1 1\n\n2 2\n", "line 3: 2 fields"),
        ("1 1 1\n2 two 1\n", "line 2: 'two' is not a number"),
        ("1 1.5 1\n", "line 1: index '1.5'"),
        ("1 99999999999999999999 1\n", "line 1: index"),
        ("1,1,5\n2,,2,7\n", "line 2: a field is empty"),
        ("%%MatrixMarket matrix\n3 3 1\n2 1 1.5\n", "Matrix Market"),
        (gzip.compress(CLEAN.encode(), mtime=0), "name it .gz"),
        ("1 1 0,5\n", "line 1: .* decimals with a point"),
        ("1;1;0,5\n", "line 1: .* decimals with a point"),
        ("2\n3 3\n4 1 1\n", "line 3: .* outside the header's shape"),
        ("2 5\n3 3\n1 1 1\n", "declares 5 entries, but there are 1"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_files_name_the_line_and_the_cause(read, monkeypatch, content, message, chunk_chars):
    monkeypatch.setattr(tns, "_CHUNK_CHARS", chunk_chars)
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_truncated_gzip(read):
    with pytest.raises(InputError, match="cut short"):
        read(gzip.compress(CLEAN.encode() * 100)[:-12], "t.tns.gz")


@pytest.mark.filterwarnings("ignore:.*duplicate")
@pytest.mark.parametrize(
    ("name", "header_lines", "base"),
    [
        ("splatt_med", 0, 1), ("splatt_med5", 0, 1), ("splatt_small", 0, 1),
        ("splatt_small4_zeroidx", 0, 0), ("tensormarket_neurips-small", 0, 1),
        ("parti_3D_12031", 2, 1), ("parti_3d_7", 2, 1), ("pyttb_sptensor", 4, 1),
    ],
)  # fmt: skip
def test_public_files(data, name, header_lines, base):
    path = data / "tensors" / f"{name}.tns"
    expected = {}
    for *place, value in np.loadtxt(path, skiprows=header_lines).tolist():
        expected[tuple(place)] = expected.get(tuple(place), 0) + value
    tensor = sparse.read(path, index_base=base)
    assert (
        dict(zip(map(tuple, (tensor.coords.T + base).tolist()), tensor.data, strict=True))
        == expected
    )


def test_the_command_on_a_public_file_beside_scipy(measure, data):
    results = measure("sparse", data / "tensors/splatt_med.tns", "--shift", "all,even", "--peers")
    ran = [(row["case"], row["implementation"]) for row in results if row["verified"]]
    assert [case for case, name in ran if name == "roofmark"] == ["ldexp"] * 2 + ["xor"] * 2 + [
        "add"
    ] * 2
    assert ("add", "scipy") in ran
    assert results[0]["items"] == 200_000


def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        sparse.read(tmp_path / "pipe")

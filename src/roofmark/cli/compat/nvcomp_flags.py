"""The command line of nvCOMP's `benchmark_CODEC_chunked` programs."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from roofmark.cli.options import choice, integer, single
from roofmark.core.errors import InputError
from roofmark.core.units import parse_bytes

_INTEGERS = {
    "char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16", "int": "int32",
    "uint": "uint32", "longlong": "int64", "ulonglong": "uint64",
}  # fmt: skip
TYPES = {**_INTEGERS, "bits": "bits", "uint8": "uint8", "float16": "float16"}
# For each codec: its types, the default first, and its default and highest algorithm.
_CODECS: dict[str, tuple[list[str], tuple[int, int] | None]] = {
    "lz4": (["char", "uchar", "short", "ushort", "int", "uint", "bits"], None),
    "snappy": ([], None),
    "deflate": ([], (1, 5)),
    "gzip": ([], (1, 5)),
    "zstd": ([], None),
    "cascaded": (["uint", *_INTEGERS], None),
    "gdeflate": ([], (1, 5)),
    "bitcomp": (["uchar", *_INTEGERS, "float16"], (0, 1)),
    "ans": (["uint8", "float16"], None),
}
_MOST = 2**40


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")

    def flag(
        self, short: str, long: str, parse: Callable[[str], Any], default: Any, text: str
    ) -> None:
        def checked(value: str) -> Any:
            try:
                return parse(value)
            except InputError as error:
                raise argparse.ArgumentTypeError(error) from error

        shown = "" if default is None else f" ({default})"
        self.add_argument(
            short, long, type=checked, default=default, metavar="X", help=text + shown
        )


def parse(arguments: list[str]) -> argparse.Namespace:
    """Asked for help, it prints that and exits."""
    if not arguments:
        raise InputError(f"name a codec: one of {', '.join(_CODECS)}")
    unnamed = arguments[0] in ("-?", "-h", "--help")
    codec = "CODEC" if unnamed else single("nvcomp", arguments[0], choice(_CODECS))
    parser = _Parser(
        prog=f"roofmark compat nvcomp {codec}", usage="%(prog)s -f FILE... [FLAG X]...",
        add_help=False, allow_abbrev=False,
        epilog=f"CODEC is one of {', '.join(_CODECS)}. Some have more flags." if unnamed else None,
    )  # fmt: skip
    parser.set_defaults(codec=codec, type=None, algorithm=None)
    parser.add_argument("-?", "-h", "--help", action="help", help="Show this")
    parser.add_argument(
        "-f", "--input_file", nargs="+", action="extend", required=True, metavar="FILE",
        help="Each is chunked on its own",
    )  # fmt: skip
    for flag in (
        ("-g", "--gpu", integer(0, _MOST), None, "GPU number (0, or the CPU if there is no GPU)"),
        ("-w", "--warmup_count", integer(0, _MOST), "1", "Untimed runs"),
        ("-i", "--iteration_count", integer(1, _MOST), "1", "Timed runs, which are averaged"),
        ("-p", "--chunk_size", parse_bytes, "65536", "Bytes in a chunk"),
        ("-m", "--multiple_of", parse_bytes, "1", "Pad each file with zeros to a multiple of this"),
        ("-x", "--duplicate_data", integer(0, _MOST), "0", "Repeat the chunks; 0 and 1 mean once"),
        ("-s", "--file_with_page_sizes", _boolean, "false", "Files are pages, each after its size"),
        ("-compressed", "--compressed_inputs", _boolean, "false", "Only decompress"),
        ("-single", "--single_output_buffer", _boolean, "false", "Decompress into a tight buffer"),
        ("-c", "--csv_output", _boolean, "false", "Print a header and a row"),
        ("-e", "--tab_separator", _boolean, "false", "Separate them with tabs"),
        ("-o", "--output-file", Path, None, "Write pages, or what compressed inputs decode to"),
    ):
        parser.flag(*flag)
    types, algorithms = _CODECS.get(codec, ([], None))
    if types:
        parser.flag(
            "-t", "--type", choice(names := dict.fromkeys(types)), types[0], ", ".join(names)
        )
    if algorithms:
        usual, highest = algorithms
        parser.flag("-a", "--algorithm", integer(0, highest), str(usual), f"0 to {highest}")
    if codec == "cascaded":
        parser.flag("-r", "--num_rles", integer(0, 4), "2", "The most run-length passes")
        parser.flag("-d", "--num_deltas", integer(0, 4), "1", "The most delta passes")
        parser.flag("-b", "--num_bps", integer(0, 1), "1", "Whether to pack bits")
    return parser.parse_args(arguments if unnamed else arguments[1:])


def _boolean(text: str) -> bool:
    return choice(("true", "false"))(text) == "true"

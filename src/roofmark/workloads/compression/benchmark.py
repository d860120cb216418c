"""Compression cases: one codec in one direction, over all the inputs as one batch."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from roofmark.backends.cpu import memory
from roofmark.core.case import Case, Metrics, Params, Problem, Target, Trial, Work, cpu_only
from roofmark.core.device import Device, require_memory
from roofmark.core.errors import InputError
from roofmark.probes import bounds
from roofmark.workloads.compression import api, codecs, corpus, inputs, reference
from roofmark.workloads.compression.batch import Batch
from roofmark.workloads.compression.corpus import SYNTHETIC
from roofmark.workloads.compression.engine import Engine

DIRECTIONS = ("compress", "decompress")
DEFAULT_CHUNK_BYTES = 1 << 16
_BYTES_PER_CHUNK = 200  # Padding, the codec's margin and the lists of offsets and sizes.


@dataclass(frozen=True)
class Files:
    names: tuple[str, ...]
    files: tuple[inputs.File, ...]

    @property
    def params(self) -> Params:
        return {"input": self.names[0] if len(self.names) == 1 else list(self.names)}

    @property
    def sizes(self) -> list[int]:
        return [file.size for file in self.files]

    def contents(self) -> Iterator[NDArray[np.uint8]]:
        return (file.read() for file in self.files)

    def warnings(self) -> list[str]:
        packed = [file.path for file in self.files if file.looks_compressed()]
        others = f" (and {len(packed) - 1} more)" if len(packed) > 1 else ""
        return [
            f"{path}{others} is in a format that is usually compressed already, which lowers the "
            "ratio and raises the rates. Measure the uncompressed data."
            for path in packed[:1]
        ]


@dataclass(frozen=True)
class Synthetic:
    kind: str
    size: int
    seed: int

    @property
    def params(self) -> Params:
        return {"input": SYNTHETIC + self.kind, "size": self.size, "seed": self.seed}

    @property
    def sizes(self) -> list[int]:
        return [self.size]

    def contents(self) -> Iterator[NDArray[np.uint8]]:
        yield _corpus(self.kind, self.size, self.seed)

    def warnings(self) -> list[str]:
        return []


_corpus = functools.lru_cache(maxsize=1)(corpus.generate)  # Kept for the next codec.


@dataclass(frozen=True)
class CompressionCase:
    workload: ClassVar[str] = "compression"
    source: Files | Synthetic
    codec: str
    direction: str
    chunk_size: int | None  # None for a chunk a file.
    level: int
    threads: int

    @property
    def name(self) -> str:
        return f"{self.codec}/{self.direction}"

    @property
    def params(self) -> Params:
        return {
            **self.source.params,
            "codec": self.codec,
            "chunk_size": self.chunk_size or "file",
            "level": self.level,
            "threads": self.threads,
        }

    def prepare(self, device: Device) -> Problem:
        from roofmark.workloads.compression.wheel import WheelEngine

        sizes = self.source.sizes
        corpus_bytes = sum(sizes) * isinstance(self.source, Synthetic)
        require_memory(
            _needed_bytes(sizes, self.chunk_size) + corpus_bytes,
            device.available_bytes(),
            "this input",
        )
        plain = inputs.to_batch(sizes, self.source.contents(), self.chunk_size, self.threads)
        parts = api.parts_for(plain, self.threads)
        ours, judge = api.engine(self.codec, parts), WheelEngine(self.codec, 1)
        room = inputs.placed(codecs.find(self.codec).bound(plain.sizes), parts)
        packed_sizes = np.empty(len(plain), np.int64)
        ours.encode(plain, room, packed_sizes, self.level)
        packed = Batch(room.buffer, room.offsets, packed_sizes.clip(0))

        trial: Callable[[Engine], Trial]
        if self.direction == "compress":
            work = Work(plain.nbytes, packed.nbytes, items=len(plain), rated_bytes=plain.nbytes)
            trial = functools.partial(_compressing, plain, room, self.level, judge, work)
        else:
            work = Work(packed.nbytes, plain.nbytes, items=len(plain), rated_bytes=plain.nbytes)
            trial = functools.partial(
                _decompressing, plain, packed, inputs.placed(plain.sizes, parts), work
            )
        footprint_bytes = plain.nbytes + packed.nbytes
        return Problem(
            ours=lambda: trial(ours),
            peers={"cramjam": lambda: trial(WheelEngine(self.codec, parts))},
            bounds=[
                bounds.bandwidth_bound(device, work, footprint_bytes, self.threads, 0, "reference"),
                bounds.launch_bound(device, parts, "reference"),
            ],
            metrics={
                "level": device.info.level(footprint_bytes, self.threads),
                "footprint_bytes": footprint_bytes,
                "synthetic": isinstance(self.source, Synthetic),
                "files": len(sizes),
            },
            warnings=self.source.warnings(),
        )


@dataclass(frozen=True)
class Sweep:
    """The command's lists of values. An empty one means the default."""

    inputs: Sequence[str] = ()
    codec: Sequence[str] = ()
    chunk_size: Sequence[int | None] = ()
    level: Sequence[int] = ()
    size: Sequence[int] = ()

    def __call__(self, target: Target) -> Iterator[Case]:
        if target.info.backend != "cpu":
            names = itertools.product(self.codec or codecs.CODECS, DIRECTIONS)
            yield from (cpu_only("compression", "/".join(name)) for name in names)
            return
        chosen = [codecs.find(name) for name in self.codec or codecs.CODECS]
        for level in self.level:
            if not any(codec.has_level(level) for codec in chosen):
                chosen[-1].check_level(level)
        for source, codec, chunk_size, level, direction in itertools.product(
            self._sources(target), chosen, self.chunk_size or [DEFAULT_CHUNK_BYTES],
            self.level or [codecs.DEFAULT_LEVEL], DIRECTIONS,
        ):  # fmt: skip
            if codec.has_level(level):
                yield CompressionCase(
                    source, codec.name, direction, chunk_size, level, target.threads
                )

    def _sources(self, target: Target) -> Iterator[Files | Synthetic]:
        names = self.inputs or [SYNTHETIC + "mixed"]
        if paths := tuple(name for name in names if not name.startswith(SYNTHETIC)):
            yield Files(paths, tuple(inputs.list_files(paths, target.run_file)))
        usual = target.shrink(
            target.info.memory_footprint_bytes(target.threads),
            lambda size: _needed_bytes([size], DEFAULT_CHUNK_BYTES) + size,
        )
        for kind in (name.removeprefix(SYNTHETIC) for name in names if name not in paths):
            if kind not in corpus.KINDS:
                raise InputError(
                    f"no corpus {SYNTHETIC}{kind}; choose from {', '.join(corpus.KINDS)}"
                )
            yield from (Synthetic(kind, size, target.seed) for size in self.size or [usual])


def _compressing(
    plain: Batch, room: Batch, level: int, judge: Engine, work: Work, engine: Engine
) -> Trial:
    written = np.empty(len(plain), np.int64)

    def check(output: Any, turn: int) -> Metrics:
        reference.check_packed(room, output, plain, judge)
        return _ratio(plain.nbytes, int(output.sum()))

    return Trial(
        call=lambda turn: engine.encode(plain, room, written, level),
        poison=lambda: memory.poison(room.buffer, written),
        fetch=lambda: written,
        check=check,
        work=work,
        metrics={"library": engine.library},
    )


def _decompressing(plain: Batch, packed: Batch, room: Batch, work: Work, engine: Engine) -> Trial:
    written = np.empty(len(plain), np.int64)

    def poison() -> None:
        # Any fixed byte could be the right answer; the input's complement never is.
        np.invert(plain.buffer, out=room.buffer)
        memory.poison(written)

    return Trial(
        call=lambda turn: engine.decode(packed, room, written),
        poison=poison,
        fetch=lambda: written,
        check=lambda output, turn: reference.check_plain(room, output, plain),
        work=work,
        metrics={"library": engine.library, **_ratio(plain.nbytes, packed.nbytes)},
    )


def _ratio(plain_bytes: int, packed_bytes: int) -> Metrics:
    return {
        "ratio": plain_bytes / packed_bytes,
        "uncompressed_bytes": plain_bytes,
        "compressed_bytes": packed_bytes,
    }


def _needed_bytes(sizes: list[int], chunk_size: int | None) -> int:
    """The input, its two outputs, and the check's copies of the largest chunk."""
    largest = min(max(sizes), chunk_size or max(sizes))
    chunks = sum(-(-size // largest) for size in sizes)
    return sum(sizes) * 31 // 10 + 3 * largest + chunks * _BYTES_PER_CHUNK

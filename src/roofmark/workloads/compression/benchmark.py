"""Planning compression cases: inputs, and the codecs, levels and chunk sizes to try on them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from roofmark.core.case import Case, Target, Unsupported
from roofmark.core.errors import InputError
from roofmark.core.units import KIB, MIB
from roofmark.workloads.compression import codecs, corpus, files, inputs, on_gpu, outputs
from roofmark.workloads.compression.case import CompressionCase
from roofmark.workloads.compression.codecs import CODECS, Choice, Codec
from roofmark.workloads.compression.corpus import SYNTHETIC
from roofmark.workloads.compression.inputs import Input, Layout, Parts, Synthetic

DEFAULT_CHUNK_BYTES = 64 * KIB
_LEAST_STRETCH_BYTES = MIB  # Of a sample. A multiple of each chunk size in a survey.
_BRIEF = {False: ("lz4", "zstd"), True: ("lz4", "cascaded")}  # On the CPU, and on a GPU.
# What a survey tries beyond each codec's defaults.
_SURVEY_LEVELS = {"lz4": (1, 9), "deflate": (1, 6), "zstd": (1, 3, 9)}
_SURVEY_TYPES = {"cascaded": ("int32", "int64")}
_SURVEY_CHUNKS = {"lz4": (4 * KIB, MIB), "zstd": (4 * KIB, MIB)}

Setting = tuple[int | None, Choice]  # With its chunk size.


@dataclass(frozen=True)
class Sweep:
    """The command's lists of values. An empty one means the default."""

    inputs: Sequence[str] = ()
    codec: Sequence[str] = ()
    chunk_size: Sequence[int | None] = ()
    level: Sequence[int] = ()
    type: Sequence[str] = ()
    size: Sequence[int] = ()
    sample: Sequence[int | None] = ()
    multiple_of: Sequence[int] = ()
    duplicate: Sequence[int] = ()
    pages: bool = False
    compressed: bool = False
    tight: bool = False
    per_file: bool = False
    output: Path | None = None
    peers: bool = False
    brief: bool = True  # Two codecs, for the whole suite.

    def __call__(self, target: Target) -> Iterator[Case]:
        directions = ["decompress"] if self.compressed else ["compress", "decompress"]
        if self.compressed and len(self.codec) != 1:
            raise InputError("--compressed needs one --codec, to say what the inputs hold")
        chosen = self._codecs(target)
        usable = [codec for codec in chosen if self._runs(codec, target)]
        if not self.compressed:
            self._check_applicable(usable, target)
        planned: Iterable[tuple[Input, Choice]] = (
            (self._laid_out(given, chunk_size, target), choice)
            for given in self._inputs(target)
            for chunk_size, choice in self._settings(usable, self._surveys(given), target)
        )
        if usable and not any(self._settings(usable, False, target)):
            raise InputError("no codec here has both that --level and that --type")
        if self.output:
            planned = self._only(planned, self.output, target)
        threads = target.threads if target.info.backend == "cpu" else None
        for (given, choice), direction in ((each, way) for each in planned for way in directions):
            tight = self.tight and direction == "decompress"
            output = self.output if direction == directions[0] else None
            yield CompressionCase(given, choice, direction, threads, tight, output)
        for codec, direction in itertools.product(chosen, directions):
            if codec not in usable:
                reason = on_gpu.no_kernel(codec.name, target.info.backend)
                yield Unsupported("compression", f"{codec.name}/{direction}", reason)

    def _codecs(self, target: Target) -> list[Codec]:
        if names := self.codec or _BRIEF[_on_gpu(target)] * self.brief:
            return [codecs.find(name) for name in names]
        return [codec for codec in CODECS.values() if self._runs(codec, target)]

    def _runs(self, codec: Codec, target: Target) -> bool:
        if not _on_gpu(target):
            return codec.bound is not None
        return codec.gpu_kernels or (target.info.backend == "cuda" and self.peers)

    def _check_applicable(self, chosen: list[Codec], target: Target) -> None:
        """A value that every codec with such a setting lacks is a mistake."""
        gpu = _on_gpu(target)
        levelled = [(levels, codec) for codec in chosen if (levels := codec.levels(gpu))]
        for level in self.level:
            if levelled and not any(level in levels for levels, _ in levelled):
                _, widest = max(levelled, key=lambda pair: pair[0].highest)
                widest.choose(level, on_gpu=gpu)
        typed = [codec for codec in chosen if codec.types]
        for name in self.type:
            if typed and not any(name in codec.types for codec in typed):
                typed[0].choose(type=name)

    def _surveys(self, given: Input) -> bool:
        """With files and no choice of any kind, look for the best one."""
        chosen = self.codec, self.chunk_size, self.level, self.type, self.per_file, self.output
        return not (given.synthetic or any(chosen))

    def _settings(self, usable: list[Codec], survey: bool, target: Target) -> Iterator[Setting]:
        """By chunk size first, because a new one loads the input again."""
        if self.compressed:
            yield from ((None, Choice(codec.name)) for codec in usable)
            return
        gpu = _on_gpu(target)
        chunk_sizes = [None] if self.pages else self.chunk_size or [DEFAULT_CHUNK_BYTES]
        for chunk_size, codec in itertools.product(chunk_sizes, usable):
            levels = _SURVEY_LEVELS.get(codec.name, ()) if survey else self.level
            types = _SURVEY_TYPES.get(codec.name, ()) if survey else self.type
            own_levels = codec.levels(gpu)
            for level, name in itertools.product(
                [each for each in levels if each in own_levels]
                if levels and own_levels
                else [None],
                [each for each in types if each in codec.types]
                if types and codec.types
                else [None],
            ):
                yield chunk_size, codec.choose(level, name, gpu)
        if survey and not self.pages:
            more = [
                (size, codec) for codec in usable for size in _SURVEY_CHUNKS.get(codec.name, ())
            ]
            for chunk_size, codec in sorted(more, key=lambda pair: pair[0]):
                yield chunk_size, codec.choose(on_gpu=gpu)

    def _inputs(self, target: Target) -> Iterator[Input]:
        for (names, parts), multiple_of, sample, duplicate in itertools.product(
            self._sources(target), self.multiple_of or [1], self.sample or [None],
            self.duplicate or [1],
        ):  # fmt: skip
            layout = Layout(self.pages, self.compressed, multiple_of, None, sample, 0, duplicate)
            yield Input(names, parts, layout)

    def _sources(self, target: Target) -> Iterator[tuple[tuple[str, ...], Parts]]:
        names = self.inputs or [SYNTHETIC + "mixed"]
        if paths := tuple(name for name in names if not name.startswith(SYNTHETIC)):
            found = tuple(files.list_files(paths, target.run_file))
            if self.per_file:
                yield from (((str(file),), (file,)) for file in found)
            else:
                yield paths, found
        usual = target.shrink(
            target.info.memory_footprint_bytes(target.threads), self._needed_bytes
        )
        for name in (name for name in names if name.startswith(SYNTHETIC)):
            if (kind := name.removeprefix(SYNTHETIC)) not in corpus.KINDS:
                raise InputError(f"no corpus {name}; choose from {', '.join(corpus.KINDS)}")
            if self.pages or self.compressed:
                raise InputError("--pages and --compressed describe files; name some")
            for size in self.size or [usual]:
                yield (name,), (Synthetic(kind, size, target.seed),)

    def _laid_out(self, given: Input, chunk_size: int | None, target: Target) -> Input:
        total_bytes = sum(part.size for part in given.parts)
        sample = given.layout.sample if self.sample else self._usual_sample(given, target)
        if given.synthetic or not sample or sample >= total_bytes:
            sample = None
        layout = replace(given.layout, chunk_size=chunk_size, sample=sample)
        if sample:
            layout = replace(layout, seed=target.seed, stretch=self._stretch())
        return replace(given, layout=layout)

    def _stretch(self) -> int | None:
        """One for the whole sweep, so that every chunk size is measured on the same bytes."""
        if self.pages or self.compressed or None in self.chunk_size:
            return None
        largest = max(filter(None, self.chunk_size), default=DEFAULT_CHUNK_BYTES)
        return -(-_LEAST_STRETCH_BYTES // largest) * largest

    def _usual_sample(self, given: Input, target: Target) -> int | None:
        """A survey takes enough to run from memory, and a folder as much as can be held."""
        total_bytes = sum(part.size for part in given.parts)
        # A power of two, so that a little more free memory gives the same sample.
        held_bytes = target.shrink(1 << total_bytes.bit_length(), self._needed_bytes)
        if self._surveys(given):
            return min(held_bytes, target.info.memory_footprint_bytes(target.threads))
        too_big = self._needed_bytes(total_bytes) > target.room_bytes
        folder = any(Path(name).is_dir() for name in given.names)
        return held_bytes if folder and too_big and not self.output else None

    def _needed_bytes(self, size: int) -> int:
        chunk_size = min(filter(None, self.chunk_size), default=DEFAULT_CHUNK_BYTES)
        return inputs.needed_bytes(size, size // chunk_size) * max(self.duplicate, default=1)

    def _only(
        self, planned: Iterable[tuple[Input, Choice]], output: Path, target: Target
    ) -> list[tuple[Input, Choice]]:
        found = list(itertools.islice(planned, 2))
        if len(found) > 1:
            raise InputError("--output needs one input and one --codec, level and chunk size")
        if target.run_file and target.run_file.resolve() == output.resolve():
            raise InputError(f"{output} is both the --output and the --json file; choose another")
        for given, _ in found:
            outputs.check_paths([output], given)
        return found


def _on_gpu(target: Target) -> bool:
    return target.info.backend != "cpu"

"""The gather roof of a workload: touch its own rows, in its own buffer, in one launch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from roofmark.backends.gpu.device import Buffer, Gpu
from roofmark.backends.gpu.source import Source
from roofmark.core.case import Trial
from roofmark.core.sampling import Sampler
from roofmark.core.verify import expect
from roofmark.probes import rows
from roofmark.probes.gpu import shapes
from roofmark.probes.rows import Reads

_SECTOR_BYTES = 32  # The least that a GPU fetches.
_TOUCHES_EACH = {"gpu": (4, 16), "cpu": (4096,)}


@dataclass(frozen=True)
class Placement:
    """Where a matrix lies in a buffer. Each row's first `header_bytes` are kept apart."""

    start: int
    stride: int
    header_start: int
    header_bytes: int


def source(number_bytes: int) -> Source:
    path = Path(__file__).with_name("touch.cl")
    return Source(path).given(SECTOR=_SECTOR_BYTES, NUMBER=f"i{8 * number_bytes}")


def prepare(
    device: Gpu, storage: Buffer, placements: Sequence[Placement], reads: Sequence[Reads],
    cycle: int = 1,
) -> Trial:  # fmt: skip
    """The fastest launch shape. The batches rotate."""
    count, work = len(reads[0].batches), rows.work(reads)
    matrices, touched = [], []
    for each, place in zip(reads, placements, strict=True):
        width = each.matrix.shape[1] - place.header_bytes
        body = rows.touched_bytes(width, _SECTOR_BYTES, place.stride)
        header = place.header_start, place.header_bytes
        matrices.append([place.start, place.stride, width - 1, len(body), *header])
        touched.append([0] * bool(place.header_bytes) + [place.header_bytes + at for at in body])
    lists = [each.batches[batch] for batch in range(count) for each in reads]
    numbers = np.concatenate(lists)
    arrays = np.array(matrices, np.int64), numbers, np.cumsum([0, *map(len, lists)], dtype=np.int64)
    buffers = storage, *map(device.to_device, arrays)
    kernel = device.kernel(source(numbers.itemsize), "touch_rows")
    touches = sum(len(each.batches[0]) * row[3] for each, row in zip(reads, matrices, strict=True))

    def check(output: Any, turn: int) -> None:
        expected = sum(
            rows.checksum(each.matrix, each.batches[turn % count], places)
            for each, places in zip(reads, touched, strict=True)
        )
        expect(output.sum(dtype=np.uint32, keepdims=True), [expected % 2**32], what="the checksum")

    def trial(group_size: int, touches_each: int) -> Trial:
        groups = max(device.info.threads, -(-touches // (touches_each * group_size)))
        totals = device.allocate(4 * groups * group_size)
        launches = [
            device.bind(
                kernel, groups, group_size, *buffers, np.int64(batch * len(reads)),
                np.int32(len(reads)), totals,
            )
            for batch in range(count)
        ]  # fmt: skip
        return Trial(
            call=lambda turn: launches[turn % count](),
            poison=lambda: device.poison(totals),
            fetch=lambda: device.to_host(totals, np.uint32),
            check=check,
            work=work,
            cycle=cycle,
        )

    choices = _TOUCHES_EACH["cpu" if device.info.kind == "cpu" else "gpu"]
    return Sampler(device).fastest(
        [trial(size, each) for size in shapes.group_sizes(device, kernel) for each in choices]
    )

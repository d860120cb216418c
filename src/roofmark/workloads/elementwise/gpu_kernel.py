"""Choosing and binding the GPU kernel for a plan."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofmark.backends.gpu.device import Argument, Gpu, Launch
from roofmark.backends.gpu.source import Source
from roofmark.backends.gpu.views import View, extent
from roofmark.core.device import DeviceInfo
from roofmark.core.errors import CannotRunError
from roofmark.workloads.elementwise import iterator
from roofmark.workloads.elementwise.iterator import Layout, Plan
from roofmark.workloads.elementwise.operations import ELEMENTS, DType, Operation, compute_dtype

_SOURCE = Source(Path(__file__).with_name("kernels.cl"))
_GROUP_SIZE = 256
_INDEX_LIMIT = 2**31 - 128  # With room for the last tile to overhang.
_HALVES = {"f16": "f16", "b16": "bf16"}

# A view, or a host array of one element, which is passed by value.
Operand = View | NDArray[Any]


def bind(
    device: Gpu, operation: Operation, out: View, operands: list[Operand], alpha: NDArray[Any]
) -> Launch:
    """No operand may overlap the output, except by being the very same elements."""
    if not device.traits.double_arithmetic and compute_dtype(out.dtype) == np.float64:
        raise CannotRunError(f"{device.info.id} has no float64 arithmetic")
    arrays = [out, operands[0], operands[1] if len(operands) > 1 else alpha]
    plan = plan_for(arrays)
    width = vector_width(device.info, plan, arrays)
    group_size = _GROUP_SIZE
    while True:  # The tiled kernel is built for its group size, and may itself lower the limit.
        text = source(device.info, operation, plan, arrays, width, group_size)
        kernel = device.kernel(text, "tiles" if any(plan.tiled) else "rows")
        if group_size <= kernel.max_group_size:
            break
        group_size = 1 << kernel.max_group_size.bit_length() - 1
    starts = [
        each.offset // each.dtype.itemsize if isinstance(each, View) else 0 for each in arrays
    ]
    steps = [
        stride // dtype.itemsize
        for dtype, row in zip(plan.dtypes, plan.strides, strict=True)
        for stride in row
    ]
    arguments: list[Argument] = [
        (each if isinstance(each, View) else out).buffer for each in arrays
    ]
    for value in (*arrays[1:], alpha):
        arguments.append((alpha if isinstance(value, View) else value).astype(alpha.dtype).flat[0])
    arguments.append(np.array([*plan.sizes, *steps, *starts], np.int64))
    if any(plan.tiled):
        groups = math.prod(-(-size // _tile(plan)) for size in plan.sizes[:2]) * math.prod(
            plan.sizes[2:]
        )
        return device.bind(kernel, groups, group_size, *arguments)
    items = -(-plan.sizes[0] // width) * math.prod(plan.sizes[1:])
    return device.bind(kernel, -(-items // group_size), group_size, *arguments, np.int64(items))


def plan_for(arrays: list[Operand]) -> Plan:
    out, *operands = (Layout(each.dtype, each.shape, each.strides) for each in arrays)
    return iterator.make_plan(out, operands)


def _tile(plan: Plan) -> int:
    """A side that makes each row of a square at least 128 bytes."""
    return 64 if plan.dtypes[0].itemsize == 2 else 32


def vector_width(info: DeviceInfo, plan: Plan, arrays: list[Operand]) -> int:
    """As many elements as make 16 bytes (a line, on a CPU), if every contiguous row is aligned."""
    if plan.steps[0] != 1 or any(plan.tiled):
        return 1
    contiguous = [
        (array, strides)
        for array, strides, step in zip(arrays, plan.strides, plan.steps, strict=True)
        if isinstance(array, View) and step == 1
    ]
    width = min(
        16, (64 if info.kind == "cpu" else 16) // max(each.dtype.itemsize for each, _ in contiguous)
    )
    for array, strides in contiguous:
        width = math.gcd(
            width, *(each // array.dtype.itemsize for each in (array.address, *strides[1:]))
        )
    return width


def source(
    info: DeviceInfo,
    operation: Operation,
    plan: Plan,
    arrays: list[Operand],
    width: int,
    group_size: int = _GROUP_SIZE,
) -> Source:
    computed = ELEMENTS[compute_dtype(plan.dtypes[0])]
    reach = max(plan.count, *(_reach(each) for each in arrays if isinstance(each, View)))
    half = _HALVES.get(ELEMENTS[plan.dtypes[0]])
    defines: dict[str, str | int] = {
        "OPERATION": f"OP_{operation.name}",
        "T": computed,
        "WRAPPING": computed.replace("i", "u"),
        "IS_FLOAT": computed.startswith("f"),
        "OUT_T": _stored(plan.dtypes[0]),
        "NARROW": f"{half}_of_f32" if half else "",
        "NDIM": len(plan.sizes),
        "INDEX": "i32" if reach < _INDEX_LIMIT else "i64",
        "WIDTH": width,
        "TILE": _tile(plan),
        "TILE_GROUP": group_size,
        "STREAMING": info.kind == "cpu"
        and plan.footprint_bytes > info.caches[-1].capacity_bytes(info.threads),
    }
    for number, name in ((1, "A"), (2, "B")):
        by_value, dtype = not isinstance(arrays[number], View), plan.dtypes[number]
        half = None if by_value else _HALVES.get(ELEMENTS[dtype])
        access = (
            "TILED"
            if plan.tiled[number]
            else "CONTIGUOUS"
            if plan.steps[number] == 1
            else "STRIDED"
        )
        defines[f"{name}_T"] = computed if by_value else _stored(dtype)
        defines[f"{name}_WIDEN"] = f"f32_of_{half}" if half else ""
        defines[f"{name}_ACCESS"] = "BY_VALUE" if by_value else access
    return _SOURCE.given(**defines)


def _stored(dtype: DType) -> str:
    return "u16" if dtype.itemsize == 2 else ELEMENTS[dtype]


def _reach(view: View) -> int:
    """The furthest that an element lies from its buffer's start, in elements."""
    return max(abs(view.offset + edge) for edge in extent(view)) // view.dtype.itemsize

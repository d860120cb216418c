"""The words and figures that describe a device or a result, in any report."""

from collections.abc import Mapping, Sequence
from typing import Any

from roofmark.core.device import DeviceInfo
from roofmark.core.results import Result, Roof
from roofmark.core.units import format_bytes, format_figure, format_seconds

_SIZES = ("footprint", "chunk_size", "size", "row_bytes", "sample", "multiple_of")
# These values say what they are.
_UNNAMED = ("dtype", "layout", "indices", "input", "tensor", "trace", "shape", "type")
_ITEMS = {"embedding": "lookups", "sparse": "entries"}


def device_details(device: DeviceInfo) -> str:
    vectors = f"{device.isa} ({device.vector_bits}-bit)" if device.vector_bits else device.isa
    caches = [
        f"{cache.name} {f'{cache.count} x ' * (cache.count > 1)}{format_bytes(cache.size_bytes)}"
        for cache in device.caches
    ]
    parts = [
        threads(device.threads) if device.backend == "cpu" else f"{device.threads} compute units",
        vectors,
        *caches,
        f"memory {format_bytes(device.memory_bytes)}",
    ]
    return ", ".join(filter(None, parts))


def threads(count: int) -> str:
    return f"{count} thread{'s' * (count != 1)}"


def params(values: Mapping[str, Any]) -> str:
    return ", ".join(param(name, value) for name, value in values.items())


def row_params(values: Mapping[str, Any]) -> str:
    """For a table's first column, where a codec's only size is that of its chunks."""
    return ", ".join(
        format_bytes(value) if name == "chunk_size" and value != "file" else param(name, value)
        for name, value in values.items()
    )


def param(name: str, value: Any) -> str:
    if name == "threads":
        return threads(value)
    if value is True:
        return name.replace("_", " ")
    if isinstance(value, list):
        value = " ".join(map(str, value))
    elif name in _SIZES and isinstance(value, int):
        value = format_bytes(value)
    return f"{value}" if name in _UNNAMED else f"{name.replace('_', ' ')} {value}"


def shared_params(results: Sequence[Result]) -> dict[str, Any]:
    """The parameters on which all these results agree."""
    first = results[0].params
    return {
        name: value
        for name, value in first.items()
        if all(name in result.params and result.params[name] == value for result in results)
    }


def rate(result: Result) -> str:
    """The rate that the workload's own field quotes."""
    if result.workload in _ITEMS and result.items_per_s:
        return f"{format_figure(result.items_per_s / 1e6)} M{_ITEMS[result.workload]}/s"
    if result.gb_per_s:
        return f"{format_figure(result.gb_per_s)} GB/s"
    return f"{format_figure(result.gflop_per_s)} GFLOP/s" if result.gflop_per_s else ""


def limit(roof: Roof) -> str:
    """The roof, with what its probe measured beside this case."""
    family, _, variant = roof.name.partition("/")
    if family == "gather" and roof.items_per_s:
        return f"gather {format_figure(roof.items_per_s / 1e6)} M/s"
    if roof.gb_per_s:
        return f"{variant} {format_figure(roof.gb_per_s)} GB/s"
    if roof.gflop_per_s:
        return f"{variant} {format_figure(roof.gflop_per_s)} GFLOP/s"
    return f"{roof.name} {format_seconds(roof.floor_s)}"

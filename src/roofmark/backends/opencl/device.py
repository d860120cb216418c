"""Finding OpenCL devices. Importing this needs no pyopencl."""

import contextlib
from dataclasses import replace
from typing import Any

from roofmark.backends.cpu import device as cpu
from roofmark.core.device import Cache, Device, DeviceInfo
from roofmark.core.errors import CannotRunError, describe
from roofmark.core.units import MIB

# GPU drivers report an inner cache as the global one, so assume that the real one is large.
_LEAST_GPU_CACHE_BYTES = 64 * MIB
SIMULATOR = "Oclgrind"


def discover() -> list[DeviceInfo]:
    return [describe_device(f"opencl:{number}", each) for number, each in enumerate(_handles())]


def open_device(info: DeviceInfo) -> Device:
    from roofmark.backends.opencl.runtime import OpenClGpu

    return OpenClGpu(info, _handles()[int(info.id.partition(":")[2])])


def describe_device(device_id: str, handle: Any) -> DeviceInfo:
    info = DeviceInfo(
        id=device_id,
        name=handle.name.strip(),
        kind="gpu" if _has_type(handle, "GPU") else "accelerator",
        threads=handle.max_compute_units,
        memory_bytes=handle.global_mem_size,
        caches=(Cache("L2", max(handle.global_mem_cache_size, _LEAST_GPU_CACHE_BYTES)),),
        isa=" ".join(handle.version.split()[:2]),
        vendor=handle.vendor.strip(),
        driver=f"{handle.platform.name} {handle.driver_version}",
        max_buffer_bytes=handle.max_mem_alloc_size,
    )
    if _has_type(handle, "CPU") and not _has_type(handle, "GPU"):
        (host,) = cpu.discover()
        return replace(info, kind="cpu", caches=host.caches, vector_bits=host.vector_bits)
    return info


def _handles() -> list[Any]:
    """Every real device, GPUs first."""
    try:
        import pyopencl as cl
    except ImportError as error:
        cause = "pyopencl is not installed" if error.name == "pyopencl" else describe(error)
        raise CannotRunError(f"{cause}; install roofmark's `opencl` extra") from error
    handles: list[Any] = []
    with contextlib.suppress(cl.Error):  # Both calls raise where they have nothing to list.
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                handles += [] if platform.name == SIMULATOR else platform.get_devices()
    handles = [handle for handle in handles if handle.available and handle.compiler_available]
    if not handles:
        raise CannotRunError(
            "no OpenCL driver has a device; install your GPU's, or `pyopencl[pocl]` for a CPU"
        )
    return sorted(handles, key=lambda handle: not _has_type(handle, "GPU"))


def _has_type(handle: Any, name: str) -> bool:
    import pyopencl as cl

    return bool(handle.type & getattr(cl.device_type, name))

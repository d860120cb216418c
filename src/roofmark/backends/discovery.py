"""Finding devices and opening them. A back end is imported only when it is asked for."""

import functools
import importlib
import threading
from dataclasses import dataclass, field
from typing import Protocol, cast

from roofmark.backends.gpu import presence
from roofmark.core.device import Device, DeviceInfo
from roofmark.core.errors import CannotRunError, InputError

BACKENDS = ("cpu", "cuda", "opencl")
_PLANNED = {"sycl": "this version has no SYCL back end; use the device's OpenCL driver"}
_OPENING = threading.Lock()


class Backend(Protocol):
    """The `device` module in a back end's folder."""

    def discover(self) -> list[DeviceInfo]:
        """Its devices. Raises `CannotRunError`, with the remedy, where there are none."""

    def open_device(self, info: DeviceInfo) -> Device: ...


@dataclass(frozen=True)
class Inventory:
    devices: list[DeviceInfo] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)  # Each back end's reason and remedy.

    def physical_gpus(self) -> list[DeviceInfo]:
        """Each GPU once, through the first driver that reaches it."""
        drivers: dict[str, str] = {}
        return [
            gpu
            for gpu in self.devices
            if gpu.kind == "gpu" and drivers.setdefault(_vendor(gpu), gpu.driver) == gpu.driver
        ]

    def warnings(self) -> list[str]:
        """One for each vendor whose GPU is in the machine but out of reach."""
        reached = {_vendor(gpu) for gpu in self.physical_gpus()}
        warnings = []
        for vendor in sorted(presence.vendors() - reached):
            backend = "cuda" if vendor == "NVIDIA" else "opencl"
            remedy = self.missing.get(backend, f"install {vendor}'s OpenCL driver")
            warnings.append(f"An {vendor} GPU is present but cannot be used: {remedy}.")
        return warnings


def devices() -> list[DeviceInfo]:
    """Every device that can be measured."""
    return inventory().devices


def inventory(backends: tuple[str, ...] = BACKENDS) -> Inventory:
    found = Inventory()
    for name in backends:
        try:
            found.devices.extend(_backend(name).discover())
        except CannotRunError as error:
            found.missing[name] = str(error)
    found.missing.update(_PLANNED)
    return found


def select(names: list[str]) -> list[DeviceInfo]:
    """The devices that `--device` names. With none, the first GPU, or else the CPU."""
    if not names:
        found = inventory()
        return (found.physical_gpus() or found.devices)[:1]
    return list({info.id: info for name in names for info in _named(name)}.values())


def open_device(info: DeviceInfo) -> Device:
    return _backend(info.backend).open_device(info)


def shared_device(name: str) -> Device:
    """The device that library calls in this process share."""
    if not isinstance(name, str) or name == "all":
        raise InputError(f"device must be one id, such as 'cpu' or 'cuda:0', not {name!r}")
    with _OPENING:
        return _open_once(_one_named(name))


@functools.cache
def _one_named(name: str) -> DeviceInfo:
    return _named(name)[0]


_open_once = functools.cache(open_device)


def _named(name: str) -> list[DeviceInfo]:
    if name == "all":
        found = inventory()
        return [found.devices[0], *found.physical_gpus()]
    backend = name.partition(":")[0]
    found = inventory((backend,) if backend in BACKENDS else ())
    if matches := [info for info in found.devices if info.id in (name, f"{name}:0")]:
        return matches
    reason = found.missing.get(backend, "`roofmark devices` lists those there are")
    raise InputError(f"no device {name!r}: {reason}")


def _vendor(gpu: DeviceInfo) -> str:
    text = gpu.vendor.lower().replace("advanced micro", "amd")
    return next((name for name in presence.VENDORS.values() if name.lower() in text), gpu.vendor)


def _backend(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"roofmark.backends.{name}.device"))

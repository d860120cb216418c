"""Finding devices and opening them. A back end is imported only when it is asked for."""

import importlib
from dataclasses import dataclass
from typing import Protocol, cast

from roofmark.core.device import Device, DeviceInfo
from roofmark.core.errors import CannotRunError, InputError

BACKENDS = ("cpu",)
PLANNED = ("cuda", "opencl", "sycl")


class Backend(Protocol):
    """The `device` module in a back end's folder."""

    def discover(self) -> list[DeviceInfo]:
        """Its devices. Raises `CannotRunError`, with the remedy, where there are none."""

    def open_device(self, info: DeviceInfo) -> Device: ...


@dataclass(frozen=True)
class Inventory:
    devices: list[DeviceInfo]
    missing: dict[str, str]  # For each back end with no device, the reason and the remedy.


def devices() -> list[DeviceInfo]:
    """Every device that can be measured."""
    return inventory().devices


def inventory() -> Inventory:
    found = Inventory([], {})
    for name in BACKENDS:
        try:
            found.devices.extend(_backend(name).discover())
        except CannotRunError as error:
            found.missing[name] = str(error)
    for name in PLANNED:
        found.missing[name] = "this version of roofmark has no such back end; use --device cpu"
    return found


def select(names: list[str]) -> list[DeviceInfo]:
    """The devices that `--device` names, or the default one."""
    found = inventory()
    by_id = {device.id: device for device in found.devices}
    chosen: dict[str, DeviceInfo] = {}
    for name in names or ["cpu"]:
        if name == "all":
            chosen |= by_id
        elif name in by_id:
            chosen[name] = by_id[name]
        else:
            reason = found.missing.get(name.partition(":")[0], f"choose from {', '.join(by_id)}")
            raise InputError(f"no device {name!r}: {reason}")
    return list(chosen.values())


def open_device(info: DeviceInfo) -> Device:
    return _backend(info.id.partition(":")[0]).open_device(info)


def _backend(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"roofmark.backends.{name}.device"))

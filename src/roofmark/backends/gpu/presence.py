"""Which GPUs the machine has, whether or not a runtime can reach them. Standard library only.

The Makefile runs this file before anything is installed, to learn which extra to install.
"""

import ctypes
import sys
from pathlib import Path

VENDORS = {0x10DE: "NVIDIA", 0x1002: "AMD", 0x8086: "Intel"}
_GPU_CLASSES = ("0x03", "0x12")  # Display controllers and processing accelerators.
PCI_DEVICES = Path("/sys/bus/pci/devices")


def vendors(devices: Path = PCI_DEVICES) -> set[str]:
    """The vendors of the GPUs on the PCI bus."""
    found = (
        int((path.parent / "vendor").read_text(), 16)
        for path in devices.glob("*/class")
        if path.read_text().startswith(_GPU_CLASSES)
    )
    return {VENDORS[vendor] for vendor in found if vendor in VENDORS}


def cuda_major() -> int | None:
    """The CUDA version that the installed NVIDIA driver supports."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    return None if driver.cuDriverGetVersion(ctypes.byref(version)) else version.value // 1000


def extra(major: int | None, present: set[str]) -> str:
    """The extra that reaches this machine's GPU, or an empty string."""
    if major and major >= 12:
        return "cuda" if major > 12 else "cuda12"
    # A driver too old for our CUDA packages still brings OpenCL.
    return "opencl" if major or present - {"NVIDIA"} else ""


if __name__ == "__main__":
    print(extra(cuda_major(), vendors()))

import pytest

from roofmark.backends.gpu.device import Gpu


@pytest.fixture(autouse=True)
def dirty_memory(monkeypatch):
    """A GPU's new buffers hold anything. A CPU runtime's hold zeros, which would hide a read."""
    allocate = Gpu.allocate

    def dirtied(self, size_bytes):
        buffer = allocate(self, size_bytes)
        if size_bytes <= 1 << 20:
            self.fill(buffer, 0x5A)
        return buffer

    monkeypatch.setattr(Gpu, "allocate", dirtied)

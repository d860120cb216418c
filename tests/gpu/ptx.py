"""Reading what NVRTC makes of a kernel. The `build` fixture gives the PTX."""

import re

from roofmark.core.device import Cache, DeviceInfo

GPU = DeviceInfo("cuda:0", "", kind="gpu", caches=(Cache("L2", 1 << 25),))
WIDE = r"\.global(\.nc)?\.(v4\.[bufs]32|v2\.[bufs]64)"


def count(pattern, ptx):
    return len(re.findall(pattern, ptx))

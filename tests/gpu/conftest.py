import functools
import re

import pytest


@pytest.fixture(params=["sm_80", "sm_90"])
def build(request):
    """The PTX of each kernel in a source, after checking that none spills."""
    from roofmark.backends.cuda.compiler import compile_source

    @functools.cache
    def kernels(source):
        compiled = compile_source(source, request.param)
        entries = dict(re.findall(r"\.entry (\w+)\((.*?)^}\n", compiled.ptx, re.S | re.M))
        frames = re.findall(
            r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes", compiled.log
        )
        assert len(frames) >= len(entries) > 0
        assert set(frames) == {("0", "0", "0")}, compiled.log
        return entries

    return kernels

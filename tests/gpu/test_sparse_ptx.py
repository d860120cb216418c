"""The sparse kernels, built by NVRTC for real GPUs."""

import re

import pytest

from roofmark.workloads.sparse import api, generate, gpu_kernel, on_gpu
from roofmark.workloads.sparse.expression import NAMED
from roofmark.workloads.sparse.frostt import KNOWN
from tests.gpu.ptx import count


@pytest.mark.parametrize(
    ("op", "name"), [*((op, "nips") for op in NAMED if op != "xor_or"), ("add", "lbnl-network")]
)
def test_a_tile_is_loaded_once_and_merged_in_shared_memory(build, op, name):
    shape = KNOWN[name].shape
    tensors = generate.operands(generate.clustered(shape, 10, 0), op, "all")
    (root,), _ = api.trace(op, tensors)
    source = gpu_kernel.source(root, [each.dtype for each in tensors], shape, on_gpu.GROUP_SIZE)
    kernels, steps = build(source), dict(source.defines)["STEPS"]
    assert set(kernels) == set(on_gpu.KERNELS)
    assert steps == 7
    for ptx in (kernels["count"], kernels["store"]):
        before, after = ptx.split("bar.sync", 1)
        assert count(r"ld\.global", before) >= 2 * steps
        assert count(r"ld\.global", after) == 0
        assert before.rindex("ld.global") < before.index("st.shared")
        assert sum(map(int, re.findall(r"\.shared .*\[(\d+)\]", ptx))) in range(28 << 10, 32 << 10)
    columns = 3 if name == "lbnl-network" else 2
    assert count(r"st\.global", kernels["store"].rsplit("bar.sync", 1)[1]) == columns * steps

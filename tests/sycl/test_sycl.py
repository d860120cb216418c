"""The SYCL back end, on Intel's CPU runtime. `make test-sycl` sets that up and runs these."""

import numpy as np
import pytest

from roofmark import InputError
from roofmark.backends import discovery
from roofmark.backends.gpu.device import SPIN
from roofmark.backends.sycl import spirv
from roofmark.core.errors import CannotRunError
from roofmark.workloads import elementwise

dpctl = pytest.importorskip("dpctl", reason="`make test-sycl` runs these")


def test_the_runtime_has_float16_so_those_kernels_do_run(gpu):
    assert gpu.info.backend == "sycl"
    assert gpu.traits.half_arithmetic
    assert gpu.traits.double_arithmetic


def test_kernels_come_from_where_the_run_asked(gpu, pytestconfig, monkeypatch):
    modules = []
    build = spirv.build
    monkeypatch.setattr(spirv, "build", lambda *a: modules.append(build(*a)) or modules[-1])
    gpu.kernel(SPIN.given(UNSEEN=1), "spin")
    assert [each[:4] for each in modules] == [b"\x03\x02\x23\x07"] * pytestconfig.getoption("spirv")


def test_a_missing_ocloc_is_named_with_the_remedy(gpu, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(gpu, "from_spirv", True)
    with pytest.raises(CannotRunError, match=r"needs `ocloc`.*install it"):
        gpu.kernel(SPIN.given(UNSEEN=2), "spin")
    with pytest.raises(InputError, match="needs `ocloc`"):
        elementwise.apply("negative", np.ones((3, 5, 7), "i8").T[::2], device=gpu.info.id)


def test_each_kind_of_usm_on_an_in_order_profiling_queue(gpu):
    kinds = gpu.allocate(8).handle, gpu.pinned(8).base, gpu.shared(8).handle
    assert [getattr(each, "obj", each).get_usm_type() for each in kinds] == [
        "device",
        "host",
        "shared",
    ]
    assert gpu._queue.is_in_order
    short, long = (gpu.stamps(gpu.spin(steps)) for steps in (1, 1 << 26))
    assert short.waiting_s > 0
    assert long.running_s > 0


def test_a_sub_device_computes():
    (part,) = discovery.select(["sycl:0.1"])
    assert part.threads < discovery.select(["sycl:0"])[0].threads
    assert elementwise.add(np.ones(9, "f4"), 2, device=part.id).tolist() == [3] * 9


def test_the_commands(command, pytestconfig):
    if pytestconfig.getoption("spirv"):
        pytest.skip("workers build from source whatever the option says")
    options = "--device", "sycl:0", "--budget", "2ms", "--json", "-"
    outcome = command("peak", "-x", "-t", "kernel_lat", *options)
    assert [row["verified"] for row in outcome.results] == [True] * 4
    outcome = command("embedding", "--dtype", "int8", "--rows", "99", "--batch", "9", *options)
    assert [row["verified"] for row in outcome.results] == [True]
    outcome = command("compat", "sycl-add", "-x", "64", "-p", "1")
    assert "Device: sycl:0.1" in outcome.out
    assert "not stamped" not in outcome.out

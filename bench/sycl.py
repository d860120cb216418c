"""The SYCL back end beside the OpenCL one, on the same device and driver."""

import statistics
from collections.abc import Iterator

import roofmark
from bench.opencl import best_rates
from bench.tables import Row, markdown, verdict
from roofmark.core.units import format_figure
from roofmark.runner.supervisor import Supervisor

ROUNDS = 7
CASES = ("compute/fp32", "bandwidth/read", "bandwidth/copy", "bandwidth/triad")


def rows() -> Iterator[Row]:
    devices = roofmark.devices()
    sycl = next(each for each in devices if each.backend == "sycl" and "OpenCL" in each.isa)
    opencl = next(each for each in devices if f"SYCL {each.driver}" == sycl.driver)
    with Supervisor(sycl, 300) as on_sycl, Supervisor(opencl, 300) as on_opencl:
        for case in CASES:
            pairs = [
                (best_rates(on_sycl, sycl, case)[case], best_rates(on_opencl, opencl, case)[case])
                for _ in range(ROUNDS)
            ]
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            ratio = statistics.median(first / second for first, second in pairs)
            unit = "GFLOP/s" if case.startswith("compute") else "GB/s"
            yield {
                "Roof": case,
                "SYCL": f"{format_figure(ours)} {unit}",
                "OpenCL": format_figure(theirs),
                "Ratio": f"{ratio:.2f}x",
                "Target": verdict("0.9x", ratio >= 0.9),
            }


if __name__ == "__main__":
    print(markdown(list(rows())))

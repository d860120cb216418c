"""Makers' own figures for known cards, to show beside the measured ones."""

from roofmark.core.case import Metrics

# NVIDIA's H100 SXM datasheet figures: no tensor cores. The compute figures are its 132
# multiprocessors at 1980 MHz.
_H100_SXM = {
    "compute/fp16": 133_800,
    "compute/fp32": 66_900,
    "compute/fp64": 33_500,
    "bandwidth": 3350,
    "mhz": 1980,
}
_CARDS = {"NVIDIA H100 80GB HBM3": _H100_SXM}


def metrics(device_name: str, case: str) -> Metrics:
    figures = _CARDS.get(device_name, {})
    if case.startswith("bandwidth/") and "bandwidth" in figures:
        return {"paper_gb_per_s": figures["bandwidth"]}
    return (
        {"paper_gflop_per_s": figures[case], "paper_mhz": figures["mhz"]} if case in figures else {}
    )

"""The instruction set that kernels are compiled for."""

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm

CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class Isa:
    name: str
    vector_bytes: int
    registers: int
    fused_multiply_add: bool
    half_conversion: bool
    half_arithmetic: bool


def from_features(triple: str, features: str) -> Isa:
    """`features` is in LLVM's form, such as `+avx2,-avx512f`."""
    has = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    if triple.startswith(("aarch64", "arm64")):
        return Isa("NEON", 16, 32, True, True, "fullfp16" in has)
    if "avx512f" in has:
        return Isa("AVX-512", 64, 32, True, True, "avx512fp16" in has)
    if "avx" in has:
        return Isa("AVX2" if "avx2" in has else "AVX", 32, 16, "fma" in has, "f16c" in has, False)
    return Isa("SSE2" if triple.startswith("x86") else "generic", 16, 16, False, False, False)


@functools.cache
def host() -> Isa:
    """The host's, or what Numba's own variables narrow it to."""
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        try:
            generic = os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic"
            features = "" if generic else llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every platform.
            features = ""
    return from_features(llvm.get_process_triple(), features)

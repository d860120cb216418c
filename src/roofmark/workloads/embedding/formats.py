"""What a row of each table dtype holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from roofmark.core.errors import InputError

BITS = {"int2": 2, "int4": 4, "int8": 8, "fp8": 8, "fp16": 16, "fp32": 32}
MAX_DIM = 1 << 20


@dataclass(frozen=True)
class RowFormat:
    """An integer row is a scale and a bias of `header_bits` each, then its codes.

    Codes fill each byte from its lowest bits. The values are `code * scale + bias`.
    A float row is its values alone. fp8 is a sign, 4 exponent bits with bias 7 and 3 mantissa
    bits, with subnormals and no NaN or infinity.
    """

    dtype: str
    dim: int
    header_bits: int = 16

    def __post_init__(self) -> None:
        if not isinstance(self.dtype, str) or self.dtype not in BITS:
            raise InputError(f"no table dtype {self.dtype!r}; choose from {', '.join(BITS)}")
        if not 1 <= self.dim <= MAX_DIM:
            raise InputError(f"a table's dim must be from 1 to {MAX_DIM}, not {self.dim}")

    @property
    def bits(self) -> int:
        return BITS[self.dtype]

    @property
    def quantized(self) -> bool:
        return self.dtype.startswith("int")

    @property
    def header_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"float{self.header_bits}")

    @property
    def header_bytes(self) -> int:
        return self.header_bits // 4 if self.quantized else 0

    @property
    def code_bytes(self) -> int:
        return -(-self.dim * self.bits // 8)

    @property
    def row_bytes(self) -> int:
        return self.header_bytes + self.code_bytes

"""Explicit vectors for Numba kernels. LLVM lowers them to AVX2, AVX-512 or NEON.

A `Vector` may be longer than a register, and is then a row of registers: that is how a kernel
asks for twelve accumulators, or for a whole embedding row. Memory operations take a contiguous
array and a flat index into it, and read or write there whatever the array's own dtype is.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from roofmark.backends.cpu import isa
from roofmark.backends.cpu.native import assembly, element_pointer, intrinsic

_I8, _I32 = ir.IntType(8), ir.IntType(32)
_FLOATS = {16: ir.HalfType(), 32: ir.FloatType(), 64: ir.DoubleType()}


class Vector(types.Type):  # type: ignore[misc]
    """`length` values of an element such as "f32", "i32" or "u8", `lanes` to a register."""

    def __init__(self, element: str, length: int, lanes: int) -> None:
        self.element, self.length, self.lanes = element, length, lanes
        self.is_float = element[0] == "f"
        self.bits = int(element[1:])
        self.size_bytes = -(-length * self.bits // 8)
        super().__init__(f"Vector({element}, {length}, {lanes})")

    def of(self, element: str) -> "Vector":
        """The same shape with another element, as `convert` needs."""
        return Vector(element, self.length, self.lanes)

    def registers(self) -> Iterator[tuple[int, Any]]:
        """Each register's first element and LLVM type. The last may be short."""
        scalar = _FLOATS[self.bits] if self.is_float else ir.IntType(self.bits)
        for first in range(0, self.length, self.lanes):
            yield first, ir.VectorType(scalar, min(self.lanes, self.length - first))


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        row = ir.LiteralStructType([register for _, register in vector.registers()])
        super().__init__(manager, vector, row)


def lanes(element: str) -> int:
    """How many of these fill one of the host's registers."""
    return isa.host().vector_bytes * 8 // int(element[1:])


def vector(element: str, length: int | None = None) -> Vector:
    """A vector in the host's widest registers: one of them, unless a length is given."""
    return Vector(element, length or lanes(element), lanes(element))


@intrinsic
def load(typer: Any, kind: Any, array: Any, index: Any) -> Any:
    result = kind.instance_type

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = element_pointer(context, builder, array, args[1], args[2], result.size_bytes)
        pointers = _pointers(builder, start, result)
        return _join(builder, [builder.load(pointer, align=1) for pointer in pointers])

    return result(kind, array, types.int64), build


@intrinsic
def accumulate(typer: Any, total: Any, scale: Any, kind: Any, array: Any, index: Any) -> Any:
    """`total + scale * values`, for values stored as another element, "u4" included.

    It works a register at a time. Separate `load`, `convert` and `fma` calls would each finish
    the whole row first, and a long row would then spill.
    """
    stored = kind.instance_type

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = element_pointer(context, builder, array, args[3], args[4], stored.size_bytes)
        sums = []
        for number, (first, packed) in enumerate(stored.registers()):
            earlier = builder.extract_value(args[0], number)
            pointer = _offset(builder, start, first * stored.bits // 8, packed)
            if stored.bits == 4:
                values = builder.sitofp(_load_nibbles(builder, pointer, packed.count), earlier.type)
            else:
                values = _convert(
                    builder, builder.load(pointer, align=1), stored, total, earlier.type
                )
            sums.append(
                _multiply_add(builder, values, _broadcast(builder, args[1], earlier.type), earlier)
            )
        return _join(builder, sums)

    return total(total, _scalar_type(total), kind, array, types.int64), build


@intrinsic
def store(typer: Any, array: Any, index: Any, value: Any) -> Any:
    return _store(array, value, streaming=False)


@intrinsic
def stream(typer: Any, array: Any, index: Any, value: Any) -> Any:
    """Store past the caches, to an address aligned to a register. Call `fence` at the end."""
    return _store(array, value, streaming=True)


@intrinsic
def fence(typer: Any) -> Any:
    """Make streamed stores visible to other threads."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if builder.module.triple.startswith("x86"):
            assembly(builder, "sfence")
        else:
            builder.fence("seq_cst")

    return types.void(), build


@intrinsic
def prefetch(typer: Any, array: Any, index: Any, locality: Any) -> Any:
    """Start fetching a line; any address is safe. Locality is 3 for L1, 2 for L2, 0 for once."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = _offset(builder, element_pointer(context, builder, array, *args[:2]), 0, _I8)
        arguments = [line, _I32(0), _I32(locality.literal_value), _I32(1)]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    return types.void(array, types.int64, locality), build


@intrinsic
def splat(typer: Any, kind: Any, value: Any) -> Any:
    """A scalar in every lane."""
    result = kind.instance_type

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _join(
            builder, [_broadcast(builder, args[1], each) for _, each in result.registers()]
        )

    return result(kind, _scalar_type(result)), build


@intrinsic
def lane(typer: Any, value: Any, number: Any) -> Any:
    """One lane of the first register, as a scalar."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(builder.extract_value(args[0], 0), args[1])

    return _scalar_type(value)(value, types.int32), build


@intrinsic
def fma(typer: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once where the host can fuse them."""
    return a(a, a, a), _each_register(_multiply_add)


@intrinsic
def convert(typer: Any, kind: Any, value: Any) -> Any:
    """The same values as another element: float to float, or between floats and integers."""
    result = kind.instance_type

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(cgutils.unpack_tuple(builder, args[1]), result.registers(), strict=True)
        return _join(builder, [_convert(builder, x, value, result, to) for x, (_, to) in pairs])

    return result(kind, value), build


def _load_nibbles(builder: Any, pointer: Any, count: int) -> Any:
    """One 4-bit field, lowest first, in each 32-bit lane."""
    packed = builder.load(_offset(builder, pointer, 0, ir.IntType(8 * -(-count // 2))), align=1)
    word_count, lanes_type = -(-count // 8), ir.VectorType(_I32, count)
    padded = builder.zext(packed, ir.IntType(32 * word_count))
    words = builder.bitcast(padded, ir.VectorType(_I32, word_count))
    spread = _shuffle(builder, words, [lane // 8 for lane in range(count)])
    shifted = builder.lshr(spread, lanes_type([4 * (lane % 8) for lane in range(count)]))
    return builder.and_(shifted, lanes_type(15))


def _multiply_add(builder: Any, x: Any, y: Any, z: Any) -> Any:
    if isinstance(x.type.element, ir.IntType):
        return builder.add(builder.mul(x, y), z)
    name = f"llvm.fmuladd.v{x.type.count}{x.type.element.intrinsic_name}"
    return _call(builder, name, x.type, [x, y, z])


def _broadcast(builder: Any, scalar: Any, register: Any) -> Any:
    if register.element == _FLOATS[16]:
        scalar = builder.fptrunc(scalar, register.element)
    seed = builder.insert_element(register(ir.Undefined), scalar, _I32(0))
    return _shuffle(builder, seed, [0] * register.count)


def _convert(builder: Any, x: Any, source: Vector, target: Vector, register: Any) -> Any:
    if source.element == target.element:
        return x
    if source.element == "f16" and not isa.host().half_conversion:
        return _convert(builder, _widen_half(builder, x), source.of("f32"), target, register)
    if source.is_float and target.is_float:
        return (builder.fpext if target.bits > source.bits else builder.fptrunc)(x, register)
    if source.is_float:
        return builder.fptosi(x, register)
    return (builder.uitofp if source.element[0] == "u" else builder.sitofp)(x, register)


def _widen_half(builder: Any, x: Any) -> Any:
    """float16 to float32 in integer operations: LLVM's own route calls a library we lack."""
    ints, floats = (ir.VectorType(scalar, x.type.count) for scalar in (_I32, _FLOATS[32]))
    bits = builder.zext(builder.bitcast(x, ir.VectorType(ir.IntType(16), x.type.count)), ints)
    magnitude = builder.shl(builder.and_(bits, ints(0x7FFF)), ints(13))
    rebiased = builder.fmul(builder.bitcast(magnitude, floats), floats(2.0**112))
    special = builder.icmp_unsigned(">=", magnitude, ints(0x7C00 << 13))
    exponent = builder.select(special, ints(0x7F800000), ints(0))
    sign = builder.shl(builder.and_(bits, ints(0x8000)), ints(16))
    widened = builder.or_(builder.or_(builder.bitcast(rebiased, ints), exponent), sign)
    return builder.bitcast(widened, floats)


def _define_operator(python: Any, on_floats: str, on_integers: str) -> None:
    @intrinsic
    def operation(typer: Any, a: Any, b: Any) -> Any:
        instruction = on_floats if a.is_float else on_integers
        return a(a, a), _each_register(lambda builder, x, y: getattr(builder, instruction)(x, y))

    def implement(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
        return (lambda a, b: operation(a, b)) if isinstance(a, Vector) and a == b else None

    overload(python, jit_options={"forceinline": True})(implement)


_define_operator(operator.add, "fadd", "add")
_define_operator(operator.mul, "fmul", "mul")


def _store(array: Any, value: Vector, streaming: bool) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = element_pointer(context, builder, array, args[0], args[1], value.size_bytes)
        registers = cgutils.unpack_tuple(builder, args[2])
        for register, pointer in zip(registers, _pointers(builder, start, value), strict=True):
            if streaming:
                stored = builder.store(register, pointer, align=value.lanes * value.bits // 8)
                stored.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))
            else:
                builder.store(register, pointer, align=1)

    return (types.void(array, types.int64, value), build) if array.mutable else None


def _scalar_type(kind: Vector) -> Any:
    if kind.is_float:
        return types.float64 if kind.bits == 64 else types.float32
    return types.Integer.from_bitwidth(kind.bits, signed=kind.element[0] == "i")


def _each_register(operation: Callable[..., Any]) -> Callable[..., Any]:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [cgutils.unpack_tuple(builder, argument) for argument in args]
        return _join(builder, [operation(builder, *column) for column in zip(*rows, strict=True)])

    return build


def _join(builder: Any, registers: list[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, registers)


def _pointers(builder: Any, start: Any, kind: Vector) -> list[Any]:
    return [_offset(builder, start, first * kind.bits // 8, to) for first, to in kind.registers()]


def _offset(builder: Any, pointer: Any, size_bytes: int, pointee: Any) -> Any:
    moved = builder.gep(builder.bitcast(pointer, _I8.as_pointer()), [_I32(size_bytes)])
    return builder.bitcast(moved, pointee.as_pointer())


def _shuffle(builder: Any, register: Any, lane_numbers: list[int]) -> Any:
    mask = ir.VectorType(_I32, len(lane_numbers))(lane_numbers)
    return builder.shuffle_vector(register, register, mask)


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)

"""Explicit vectors for numba: real or complex lanes, which LLVM maps onto AVX2, AVX-512 or NEON.

Numba's own vectoriser gives up on FFT butterflies and transposes, so the fused kernel spells them out with these.
Arrays are flat float32; nothing here checks bounds.
"""

import cmath
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# As wide as leaves 16 vectors in the registers. Numba keys its cache by the same features.
LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
ROW = 2 * LANES  # floats in one complex vector
_INDEX = ir.IntType(32)
_LANES = ir.VectorType(ir.FloatType(), LANES)
_PAIR = ir.LiteralStructType([_LANES, _LANES])
_FAST = ("contract", "nsz")


def compiled(function: Callable, from_python: bool = False) -> Any:
    dispatcher = njit(nogil=True, error_model="numpy", _nrt=False, no_cpython_wrapper=not from_python)(function)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles afresh
        dispatcher.enable_caching()
    return dispatcher


class _Vector(types.Type):
    def __init__(self, name: str, llvm_type: ir.Type) -> None:
        self.llvm_type = llvm_type
        super().__init__(name)

    @property
    def key(self) -> str:
        return self.name


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


Real, Complex = _Vector("real_lanes", _LANES), _Vector("complex_lanes", _PAIR)


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


def _zip(builder: Any, a: Any, b: Any) -> list[Any]:
    """a0 b0 a1 b1 ..., as two vectors."""
    picks = [lane + source for lane in range(LANES) for source in (0, LANES)]
    return [_shuffle(builder, a, b, picks[:LANES]), _shuffle(builder, a, b, picks[LANES:])]


def _parts(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """One vector for a real or a scalar, which is repeated; two for a complex."""
    if kind == Complex:
        return [builder.extract_value(value, part) for part in (0, 1)]
    if kind != Real:
        scalar = context.cast(builder, value, kind, types.float32)
        value = builder.insert_element(ir.Constant(_LANES, None), scalar, _INDEX(0))
        value = _shuffle(builder, value, value, [0] * LANES)
    return [value]


def _joined(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.make_anonymous_struct(builder, parts)


def _emit(emit: Callable[..., list[Any]], context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    parts = [_parts(context, builder, kind, value) for kind, value in zip(kinds, values, strict=True)]
    return _joined(builder, emit(builder, *parts))


def _lanewise(result: Callable[..., Any], emit: Callable[..., list[Any]], arity: int) -> Any:
    """An intrinsic from `emit(builder, parts of each argument)`, whose type is `result(argument types)`."""

    def build(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return _emit(emit, context, builder, kinds, values)

        return result(*kinds)(*kinds), generate

    unary, binary = lambda _, a: build(a), lambda _, a, b: build(a, b)  # numba reads the arity from the signature
    return intrinsic(
        [unary, binary, lambda _, a, b, c: build(a, b, c), lambda _, a, b, c, d: build(a, b, c, d)][arity - 1]
    )


def _call(builder: Any, name: str, *values: Any, result: ir.Type = _LANES, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=flags)


def _multiply(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    products = [builder.fmul(x, y, flags=_FAST) for x in a for y in b]
    if len(products) < 4:
        return products
    return [builder.fsub(products[0], products[3], flags=_FAST), builder.fadd(products[1], products[2], flags=_FAST)]


def _dot(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    return [builder.fadd(*(builder.fmul(x, y, flags=_FAST) for x, y in zip(a, b, strict=True)), flags=_FAST)]


def _each(name: str) -> Callable[..., list[Any]]:
    return lambda builder, a, b: [getattr(builder, name)(x, y, flags=_FAST) for x, y in zip(a, b, strict=True)]


def _if_less(builder: Any, a: list[Any], b: list[Any], c: list[Any], d: list[Any]) -> list[Any]:
    """c where a < b, else d."""
    return [builder.select(builder.fcmp_ordered("<", *a, *b), *c, *d)]


def _clamp(builder: Any, a: list[Any], low: list[Any], high: list[Any]) -> list[Any]:
    raised = _if_less(builder, a, low, low, a)
    return _if_less(builder, high, raised, high, raised)


def _widest(a: Any, b: Any) -> Any:
    return next((kind for kind in (Complex, Real) if kind in (a, b)), None)


def _define_operator(symbol: Any, emit: Callable[..., list[Any]]) -> None:
    @type_callable(symbol)
    def _(_: Any) -> Any:
        return lambda a, b: _widest(a, b)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit(emit, context, builder, signature.args, values)

    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(symbol, *kinds)(generate)


_define_operator(operator.add, _each("fadd"))
_define_operator(operator.sub, _each("fsub"))
_define_operator(operator.truediv, _each("fdiv"))
_define_operator(operator.mul, _multiply)

repeat = _lanewise(lambda _: Real, lambda _, a: a, 1)
pair = _lanewise(lambda *_: Complex, lambda _, real, imaginary: real + imaginary, 2)
conj = _lanewise(lambda _: Complex, lambda builder, a: [a[0], builder.fneg(a[1])], 1)
real, imaginary = _lanewise(lambda _: Real, lambda _, a: a[:1], 1), _lanewise(lambda _: Real, lambda _, a: a[1:], 1)
dot = _lanewise(lambda *_: Real, _dot, 2)  # Re(conj(a) b)
sqrt = _lanewise(lambda _: Real, lambda builder, a: [_call(builder, "sqrt", *a)], 1)
absolute = _lanewise(lambda _: Real, lambda builder, a: [_call(builder, "fabs", *a)], 1)
if_less = _lanewise(lambda *_: Real, _if_less, 4)
clamp = _lanewise(lambda *_: Real, _clamp, 3)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        zero = ir.FloatType()(0)
        return _call(builder, "vector.reduce.fadd", zero, values[0], result=zero.type, flags=("reassoc",))

    return types.float32(vector), generate


def _pointers(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> list[Any]:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return [builder.bitcast(builder.gep(first, [_INDEX(LANES * n)]), _LANES.as_pointer()) for n in range(count)]


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching into the second-level cache. Past the array's end it does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (pointer,) = _pointers(context, builder, signature.args[0], values[0], values[1], 1)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.void(array, types.intp), generate


def _loader(result: _Vector, interleaved: bool = False) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, signature.args[0], values[0], values[1], 1 + (result == Complex))
        parts = [builder.load(pointer, align=4, typ=_LANES) for pointer in pointers]
        if interleaved:
            parts = [_shuffle(builder, parts[0], parts[1], list(range(part, 2 * LANES, 2))) for part in (0, 1)]
        return _joined(builder, parts)

    return intrinsic(lambda _, array, index: (result(array, types.intp), generate))


def _storer(interleaved: bool) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        parts = _parts(context, builder, signature.args[2], values[2])
        pointers = _pointers(context, builder, signature.args[0], values[0], values[1], len(parts))
        for part, pointer in zip(_zip(builder, *parts) if interleaved else parts, pointers, strict=True):
            builder.store(part, pointer, align=4)

    return intrinsic(lambda _, array, index, value: (types.void(array, types.intp, value), generate))


# A complex vector is stored as its real lanes, then its imaginary ones; "interleaved" is numpy's complex64.
load, load_complex, load_interleaved = _loader(Real), _loader(Complex), _loader(Complex, interleaved=True)
store, store_interleaved = _storer(interleaved=False), _storer(interleaved=True)


def _transposer(parts: int, back: bool = False) -> Any:
    """Transposes the square of vectors at `origin + rows[first + n]` into a strip from `start` on, or `back`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        strip, start, data, origin, rows, first = values
        table = builder.gep(context.make_array(signature.args[4])(context, builder, rows).data, [first])
        listed = [builder.add(origin, builder.load(builder.gep(table, [_INDEX(n)]))) for n in range(LANES)]
        reads = [_pointers(context, builder, signature.args[2], data, at, parts) for at in listed]
        whole = _pointers(context, builder, signature.args[0], strip, start, parts * LANES)
        writes = [whole[parts * n : parts * (n + 1)] for n in range(LANES)]
        reads, writes = (writes, reads) if back else (reads, writes)
        for part in range(parts):
            square = _transposed(builder, [builder.load(pointers[part], align=4, typ=_LANES) for pointers in reads])
            for row, pointers in zip(square, writes, strict=True):
                builder.store(row, pointers[part], align=4)

    def typed(_: Any, strip: Any, start: Any, data: Any, origin: Any, rows: Any, first: Any) -> Any:
        return types.void(strip, types.intp, data, types.intp, rows, types.intp), generate

    return intrinsic(typed)


transpose, transpose_complex, transpose_back = _transposer(1), _transposer(2), _transposer(2, back=True)


def _transposed(builder: Any, square: list[Any]) -> list[Any]:
    """Swaps ever larger blocks across the diagonal, which takes one cheap instruction a vector."""
    for bit in (1 << n for n in range(LANES.bit_length() - 1)):
        low = [lane ^ bit | LANES if lane & bit else lane for lane in range(LANES)]
        high = [lane | LANES if lane & bit else lane | bit for lane in range(LANES)]
        square = [_shuffle(builder, square[n & ~bit], square[n | bit], high if n & bit else low) for n in range(LANES)]
    return square


@intrinsic(prefer_literal=True)
def butterfly(_: Any, data: Any, at: Any, gap: Any, roots: Any, first: Any, radix: Any, twiddle: Any) -> Any:
    """The e^{+i} transform of `radix` vectors that lie `gap` apart, in place and in registers.

    All but the first are multiplied by the interleaved `roots` from `first` on: "before", "after" or "never".
    """
    if not (isinstance(radix, types.IntegerLiteral) and isinstance(twiddle, types.StringLiteral)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, at, gap, roots, first = values[:5]
        places = [builder.add(at, builder.mul(gap, gap.type(n))) for n in range(radix.literal_value)]
        places = [_pointers(context, builder, signature.args[0], data, place, 2) for place in places]
        table = builder.gep(context.make_array(signature.args[3])(context, builder, roots).data, [first])

        def root(n: int) -> list[Any]:
            parts = (builder.load(builder.gep(table, [_INDEX(2 * n + part)])) for part in (0, 1))
            return [_parts(context, builder, types.float32, part)[0] for part in parts]

        def twiddled(rows: list[Any], when: str) -> list[Any]:
            if when != twiddle.literal_value:
                return rows
            return [rows[0], *(_multiply(builder, row, root(n)) for n, row in enumerate(rows[1:]))]

        rows = [[builder.load(pointer, align=4, typ=_LANES) for pointer in place] for place in places]
        for row, place in zip(twiddled(_dft(builder, twiddled(rows, "before")), "after"), places, strict=True):
            for part, pointer in zip(row, place, strict=True):
                builder.store(part, pointer, align=4)

    return types.void(data, types.intp, types.intp, roots, types.intp, radix, twiddle), generate


def _dft(builder: Any, rows: list[Any]) -> list[Any]:
    """Even lengths are halved. Odd ones pair each row with its mirror image, whose root is the conjugate."""
    count, add, subtract = len(rows), partial(_each("fadd"), builder), partial(_each("fsub"), builder)

    def times(row: list[Any], factor: complex) -> list[Any]:
        if abs(factor - 1j) < 1e-9:
            return [builder.fneg(row[1]), row[0]]
        parts = (factor.real, factor.imag)[: 1 + bool(factor.imag)]
        return row if factor == 1 else _multiply(builder, row, [ir.Constant(_LANES, [part] * LANES) for part in parts])

    roots = [cmath.exp(2j * cmath.pi * n / count) for n in range(count)]
    if count % 2 == 0:
        # With an odd half, this order of the rows needs no roots: Good, J. R. Stat. Soc. B 20, 361 (1958).
        half = count // 2
        if half % 2:
            even, odd = _dft(builder, rows[::2]), _dft(builder, (rows[half:] + rows[:half])[::2])
            return [(subtract if k % 2 else add)(even[k % half], odd[k % half]) for k in range(count)]
        even, odd = _dft(builder, rows[::2]), list(map(times, _dft(builder, rows[1::2]), roots))
        return [*map(add, even, odd), *map(subtract, even, odd)]
    mirrored = [(n, add(rows[n], rows[-n]), subtract(rows[n], rows[-n])) for n in range(1, count // 2 + 1)]
    found = [reduce(add, (both for _, both, _ in mirrored), rows[0])] * count
    for k in range(1, count // 2 + 1):
        near = reduce(add, (times(both, roots[n * k % count].real) for n, both, _ in mirrored), rows[0])
        far = times(reduce(add, (times(apart, roots[n * k % count].imag) for n, _, apart in mirrored)), 1j)
        found[k], found[-k] = add(near, far), subtract(near, far)
    return found

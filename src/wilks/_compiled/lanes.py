"""An explicit SIMD type for Numba kernels.

A `Lanes` value is a fixed number of rows, each of `WIDTH` doubles. That follows the CPU (see
`registers`), so sums across lanes differ between CPUs by rounding. Operators act on every lane
of every row; a number, or a value with one row, is broadcast. Row counts are compile-time
constants and loops over rows are unrolled here, which keeps values in registers.

Memory is a float64 pointer or contiguous array, and an offset. Nothing checks bounds. Float32
memory gives `Singles`, whose rows have twice the lanes. They have arithmetic but no masks, and
their totals are doubles.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from wilks._compiled.registers import WIDTH as WIDTH

_DOUBLE = ir.DoubleType()
_ROW = ir.VectorType(_DOUBLE, WIDTH)
_INDEX = ir.IntType(32)
_FUSE = ("contract",)
_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


class Lanes(types.Type):  # type: ignore[misc]
    """Rows of `WIDTH` doubles."""

    row_type, number = _ROW, types.float64

    def __init__(self, rows: int) -> None:
        self.rows = rows
        super().__init__(name=f"{type(self).__name__}{rows}")


class Mask(Lanes):
    """Rows of `WIDTH` truth values."""

    row_type = ir.VectorType(ir.IntType(1), WIDTH)


class Singles(Lanes):
    """Rows of 2 `WIDTH` single-precision numbers."""

    row_type, number = ir.VectorType(ir.FloatType(), 2 * WIDTH), types.float32


@register_model(Lanes)
@register_model(Singles)
@register_model(Mask)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.row_type, kind.rows))


def _shuffle(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(picks))(list(picks)))


def _row_of(number_type: Any) -> Any:
    return _ROW if number_type == _DOUBLE else Singles.row_type


def _precision(kinds: Sequence[Any]) -> type[Lanes]:
    """What an operation on these values, or on this memory, gives."""
    single = any(
        isinstance(kind, Singles) or getattr(kind, "dtype", None) == types.float32 for kind in kinds
    )
    return Singles if single else Lanes


def _splat(builder: Any, number: Any) -> Any:
    row = _row_of(number.type)
    first = builder.insert_element(row(ir.Undefined), number, _INDEX(0))
    return _shuffle(builder, first, first, [0] * row.count)


def _unpack(
    context: Any, builder: Any, kind: Any, value: Any, number: Any = types.float64
) -> list[Any]:
    if isinstance(kind, Lanes):
        return [builder.extract_value(value, row) for row in range(kind.rows)]
    return [_splat(builder, context.cast(builder, value, kind, number))]


def _map_rows(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code that applies `emit(builder, *rows)` to each row of its broadcast arguments."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            _unpack(context, builder, kind, value, signature.return_type.number)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        rows = [
            emit(builder, *(argument[row % len(argument)] for argument in arguments))
            for row in range(signature.return_type.rows)
        ]
        return cgutils.pack_array(builder, rows)

    return generate


def _broadcast(result: type[Lanes], *kinds: Any) -> Lanes | None:
    counts = {kind.rows for kind in kinds if isinstance(kind, Lanes)}
    if counts and len(counts - {1}) <= 1:
        return (_precision(kinds) if result is Lanes else result)(max(counts))
    return None


def _binary(functions: Sequence[Any], result: type[Lanes], emit: Callable[..., Any]) -> None:
    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _broadcast(result, a, b))
        for pair in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
            lower_builtin(function, *pair)(_map_rows(emit))


def _unary(function: Any, result: type[Lanes], emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a: _broadcast(result, a))
    lower_builtin(function, Lanes)(_map_rows(emit))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, row: Any) -> Any:
        kind, symbol = ir.FunctionType(_ROW, [_ROW]), f"llvm.{name}.v{WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [row])

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda code, a, b: code.fcmp_ordered(symbol, a, b)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda code, a, b: code.select(code.fcmp_ordered(symbol, a, b), a, b)


def sqrt(a: Any) -> Any:
    """The square root of each lane."""


def maximum(a: Any, b: Any) -> Any:
    """The larger value in each lane; `b` where either is NaN."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller value in each lane; `b` where either is NaN."""


_binary([operator.add, operator.iadd], Lanes, lambda code, a, b: code.fadd(a, b, flags=_FUSE))
_binary([operator.sub, operator.isub], Lanes, lambda code, a, b: code.fsub(a, b, flags=_FUSE))
_binary([operator.mul, operator.imul], Lanes, lambda code, a, b: code.fmul(a, b, flags=_FUSE))
_binary([operator.truediv], Lanes, lambda code, a, b: code.fdiv(a, b))
_binary([operator.lt], Mask, _comparison("<"))
_binary([operator.eq], Mask, _comparison("=="))
_binary([operator.gt], Mask, _comparison(">"))
_binary([maximum], Lanes, _pick(">"))
_binary([minimum], Lanes, _pick("<"))
_binary([operator.and_], Mask, lambda code, a, b: code.and_(a, b))
_binary([operator.or_], Mask, lambda code, a, b: code.or_(a, b))
_unary(operator.invert, Mask, lambda code, a: code.not_(a))
_unary(operator.neg, Lanes, lambda code, a: code.fneg(a))
_unary(abs, Lanes, _llvm("fabs"))
_unary(sqrt, Lanes, _llvm("sqrt"))


@_intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `mask` holds, `otherwise` in the rest."""
    result: Any = _broadcast(Lanes, mask, chosen, otherwise)
    return result(mask, chosen, otherwise), _map_rows(lambda code, *rows: code.select(*rows))


def _bits_of(row: Any) -> Any:
    return ir.VectorType(ir.IntType(64 * WIDTH // row.type.count), row.type.count)


@_intrinsic
def shift_bits(_: Any, value: Any, places: Any) -> Any:
    """Shift each lane's bits left, or right where the constant `places` is negative."""
    if not isinstance(places, types.IntegerLiteral):
        return None

    def emit(builder: Any, row: Any, _: Any) -> Any:
        shift = builder.shl if places.literal_value > 0 else builder.lshr
        bits = _bits_of(row)
        amount = bits([abs(places.literal_value)] * bits.count)
        return builder.bitcast(shift(builder.bitcast(row, bits), amount), row.type)

    return value(value, places), _map_rows(emit)


def add_bits(a: Any, b: Any) -> Any:
    """Add two values' bit patterns as integers."""


def subtract_bits(a: Any, b: Any) -> Any:
    """Subtract two values' bit patterns as integers."""


def _on_bits(operation: str) -> Callable[..., Any]:
    return lambda code, *rows: code.bitcast(
        getattr(code, operation)(*(code.bitcast(row, _bits_of(row)) for row in rows)), rows[0].type
    )


_binary([add_bits], Lanes, _on_bits("add"))
_binary([subtract_bits], Lanes, _on_bits("sub"))


@_intrinsic
def anywhere(_: Any, mask: Any) -> Any:
    """Whether `mask` holds in any lane."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        rows = functools.reduce(builder.or_, _unpack(context, builder, mask, values[0]))
        bits = builder.bitcast(rows, ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), generate


def _pointer(context: Any, builder: Any, kind: Any, memory: Any) -> Any:
    is_array = isinstance(kind, types.Array)
    return context.make_array(kind)(context, builder, memory).data if is_array else memory


def _primitive(rows: int | None, kinds: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """An intrinsic's signature and code. `emit` gets and returns `Lanes` as lists of rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Array | types.CPointer):
                arguments.append(_pointer(context, builder, kind, value))
            elif isinstance(kind, types.Integer):
                arguments.append(context.cast(builder, value, kind, types.intp))
            else:
                arguments.append(_unpack(context, builder, kind, value))
        result = emit(builder, *arguments)
        return context.get_dummy_value() if rows is None else cgutils.pack_array(builder, result)

    return (types.void if rows is None else _precision(kinds)(rows))(*kinds), generate


def _at(builder: Any, memory: Any, offset: Any, step: Any = None, count: int = 0) -> Any:
    """The address of memory[offset + step * count]."""
    if count:
        offset = builder.add(offset, builder.mul(step, step.type(count)))
    return builder.gep(memory, [offset], inbounds=True)


def _load_row(builder: Any, address: Any) -> Any:
    row = _row_of(address.type.pointee)
    return builder.load(builder.bitcast(address, row.as_pointer()), align=4)


def _store_row(builder: Any, address: Any, row: Any) -> None:
    builder.store(row, builder.bitcast(address, row.type.as_pointer()), align=4)


@_intrinsic
def advance(_: Any, memory: Any, offset: Any) -> Any:
    """A pointer to memory[offset]. It does not keep an array alive."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _at(builder, _pointer(context, builder, memory, values[0]), values[1])

    return types.CPointer(memory.dtype)(memory, types.intp), generate


@_intrinsic
def on_stack(_: Any, size: Any) -> Any:
    """A pointer to room for `size` doubles, a constant, until the calling function returns."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(_DOUBLE, size.literal_value)
        room.align = 8 * WIDTH
        return room

    return types.CPointer(types.float64)(size), generate


@_intrinsic
def lane_numbers(_: Any, rows: Any) -> Any:
    """`rows` rows holding 0, 1, 2 and so on."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    count = rows.literal_value
    numbers = [_ROW([float(row * WIDTH + lane) for lane in range(WIDTH)]) for row in range(count)]
    return _primitive(count, (rows,), lambda *_: numbers)


@_intrinsic
def full(_: Any, value: Any, rows: Any) -> Any:
    """`rows` rows with the number `value` in every lane."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    count = rows.literal_value
    return _primitive(count, (types.float64, rows), lambda _, row, __: row * count)


@_intrinsic
def zeros(_: Any, like: Any, rows: Any) -> Any:
    """`rows` rows of zeros, in the precision of the memory `like`."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    count, row = rows.literal_value, _precision([like]).row_type(None)
    return _primitive(count, (like, rows), lambda *_: [row] * count)


@_intrinsic
def load(_: Any, memory: Any, offset: Any) -> Any:
    """One row: memory[offset : offset + WIDTH]."""
    return _primitive(
        1, (memory, offset), lambda code, *place: [_load_row(code, _at(code, *place))]
    )


def _gather(kinds: Sequence[Any], read: Callable[[Any, Any], Any]) -> Any:
    if not isinstance(kinds[-1], types.IntegerLiteral):
        return None
    count = kinds[-1].literal_value

    def emit(builder: Any, memory: Any, offset: Any, step: Any, _: Any) -> list[Any]:
        return [read(builder, _at(builder, memory, offset, step, row)) for row in range(count)]

    return _primitive(count, kinds, emit)


@_intrinsic
def load_rows(_: Any, memory: Any, offset: Any, step: Any, rows: Any) -> Any:
    """`rows` rows, `step` doubles apart."""
    return _gather((memory, offset, step, rows), _load_row)


@_intrinsic
def spread_rows(_: Any, memory: Any, offset: Any, step: Any, rows: Any) -> Any:
    """`rows` numbers, `step` doubles apart, each filling one row."""
    return _gather((memory, offset, step, rows), lambda code, at: _splat(code, code.load(at)))


@_intrinsic
def store(_: Any, memory: Any, offset: Any, value: Any) -> Any:
    """Write the rows of `value` one after another, from memory[offset]."""

    def emit(builder: Any, pointer: Any, start: Any, rows: list[Any]) -> None:
        for index, row in enumerate(rows):
            lanes = start.type(row.type.count)
            _store_row(builder, _at(builder, pointer, start, lanes, index), row)

    return _primitive(None, (memory, offset, value), emit)


@_intrinsic
def store_rows(_: Any, memory: Any, offset: Any, step: Any, value: Any) -> Any:
    """Write the rows of `value`, `step` doubles apart."""

    def emit(builder: Any, pointer: Any, start: Any, pitch: Any, rows: list[Any]) -> None:
        for index, row in enumerate(rows):
            _store_row(builder, _at(builder, pointer, start, pitch, index), row)

    return _primitive(None, (memory, offset, step, value), emit)


def _sum(builder: Any, rows: Sequence[Any]) -> Any:
    total = rows[0]
    for row in rows[1:]:
        total = builder.fadd(total, row, flags=_FUSE)
    return total


@_intrinsic
def fold_rows(_: Any, value: Any, rows: Any) -> Any:
    """Cut `value` into consecutive groups of `rows` rows, and add the groups."""
    if not isinstance(rows, types.IntegerLiteral):
        return None
    count = rows.literal_value
    return _primitive(
        count, (value, rows), lambda code, x, _: [_sum(code, x[row::count]) for row in range(count)]
    )


@_intrinsic
def multiply_rows(_: Any, value: Any) -> Any:
    """The product of all rows, as one row."""
    return _primitive(1, (value,), lambda code, rows: [functools.reduce(code.fmul, rows)])


@_intrinsic
def largest_row(_: Any, value: Any) -> Any:
    """The largest of all rows in each lane, as one row."""

    def emit(builder: Any, rows: list[Any]) -> list[Any]:
        return [functools.reduce(functools.partial(_pick(">"), builder), rows)]

    return _primitive(1, (value,), emit)


def _products(a: Any, b: Any, pairs: Sequence[tuple[int, int]]) -> Any:
    return _primitive(
        len(pairs),
        (a, b),
        lambda code, x, y: [code.fmul(x[i], y[j], flags=_FUSE) for i, j in pairs],
    )


@_intrinsic
def outer(_: Any, a: Any, b: Any) -> Any:
    """The rows a[i] * b[j], with j varying fastest."""
    return _products(a, b, [(i, j) for i in range(a.rows) for j in range(b.rows)])


@_intrinsic
def add_outer(_: Any, block: Any, held: Any, memory: Any, offset: Any, step: Any) -> Any:
    """`block` plus the rows held[i] * b[j], j varying fastest, for b at memory[offset + j * step].

    Each row of b is used up before the next is read, so all of them need one register.
    """

    def emit(builder: Any, sums: list[Any], factors: list[Any], *place: Any) -> list[Any]:
        count, (memory, offset, step) = len(sums) // len(factors), place
        for j in range(count):
            row = _load_row(builder, _at(builder, memory, offset, step, j))
            for i, factor in enumerate(factors):
                product = builder.fmul(factor, row, flags=_FUSE)
                sums[i * count + j] = _sum(builder, [sums[i * count + j], product])
        return sums

    return _primitive(block.rows, (block, held, memory, offset, step), emit)


@_intrinsic
def lower_outer(_: Any, a: Any, b: Any) -> Any:
    """The rows a[i] * b[j] for j <= i, with j varying fastest."""
    return _products(a, b, [(i, j) for i in range(a.rows) for j in range(i + 1)])


@_intrinsic
def spread_lower(_: Any, matrix: Any, size: Any) -> Any:
    """The lower triangle of a square, row-major `matrix`, each entry filling one row."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    count = size.literal_value
    places = [_INDEX(i * count + j) for i in range(count) for j in range(i + 1)]

    def emit(builder: Any, entries: Any, _: Any) -> list[Any]:
        return [_splat(builder, builder.load(_at(builder, entries, place))) for place in places]

    return _primitive(len(places), (matrix, size), emit)


@_intrinsic
def lower_product(_: Any, triangle: Any, value: Any) -> Any:
    """A `triangle` from `spread_lower` times the rows of `value`."""

    def emit(builder: Any, entries: list[Any], rows: list[Any]) -> list[Any]:
        def term(i: int, j: int) -> Any:
            return builder.fmul(entries[i * (i + 1) // 2 + j], rows[j], flags=_FUSE)

        return [_sum(builder, [term(i, j) for j in range(i + 1)]) for i in range(len(rows))]

    return _primitive(value.rows, (triangle, value), emit)


def _totals(builder: Any, rows: Sequence[Any]) -> Any:
    """One row whose lane i is the sum of rows[i], for up to `WIDTH` rows.

    Each round halves the number of rows, so eight sums cost seven additions, not 24.
    """
    lanes = rows[0].type.count
    for _ in range(lanes.bit_length() - 1):
        rows = [
            builder.fadd(
                _shuffle(builder, a, b, range(0, 2 * lanes, 2)),
                _shuffle(builder, a, b, range(1, 2 * lanes, 2)),
            )
            for a, b in zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
        ]
    if lanes == WIDTH:
        return rows[0]
    return builder.fpext(_shuffle(builder, rows[0], rows[0], range(WIDTH)), _ROW)


@_intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of every lane of every row."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        row = _sum(builder, _unpack(context, builder, value, values[0]))
        return builder.extract_element(_totals(builder, [row]), _INDEX(0))

    return types.float64(value), generate


@_intrinsic
def store_totals(_: Any, memory: Any, offset: Any, value: Any, keep: Any) -> Any:
    """memory[offset + i] = the sum of row i, plus what was there if `keep` is not zero."""

    def emit(builder: Any, pointer: Any, start: Any, rows: list[Any], keeps: Any) -> None:
        keeps = builder.icmp_signed("!=", keeps, keeps.type(0))
        for first in range(0, len(rows), WIDTH):
            group = rows[first : first + WIDTH]
            sums = _totals(builder, group)
            sums = _shuffle(builder, sums, sums, range(len(group)))
            address = _at(builder, pointer, start, start.type(1), first)
            address = builder.bitcast(address, sums.type.as_pointer())
            added = builder.fadd(builder.load(address, align=8), sums)
            builder.store(builder.select(keeps, added, sums), address, align=8)

    return _primitive(None, (memory, offset, value, keep), emit)

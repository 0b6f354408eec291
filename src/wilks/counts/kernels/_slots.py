"""A slot: one double for each gene of a block.

It takes the operators and the lane-by-lane functions of `lanes`. But it is a single long vector,
which LLVM cuts into registers only at the very end, and so it compiles several times as fast as
rows do.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model

from wilks._compiled import lanes

# Several registers at once hide the latency of divisions, and of the tiny Cholesky factorisations.
GENES = 4 * lanes.WIDTH

_VECTOR = ir.VectorType(ir.DoubleType(), GENES)
_BITS = ir.VectorType(ir.IntType(64), GENES)
_FUSE = ("contract",)


class Slot(lanes.Lanes):
    """Doubles, or truth values."""

    def __init__(self, name: str) -> None:
        types.Type.__init__(self, name)


_SLOT, _MASK = Slot("Slot"), Slot("SlotMask")
_SLOTS = types.CPointer(types.float64)


@register_model(Slot)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Slot) -> None:
        vector = _VECTOR if kind == _SLOT else ir.VectorType(ir.IntType(1), GENES)
        super().__init__(manager, kind, vector)


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), GENES)(None))


def _define(function: Any, result: Any, emit: Callable[..., Any], arity: int = 2) -> None:
    """Extend a function to slots, and to numbers beside them. `emit` gets whole vectors."""

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = function
        metadata = {"target": "cpu"}  # noqa: RUF012  # So it is asked before that of `lanes`.

        def generic(self, kinds: Any, _: Any) -> Any:
            if not any(isinstance(kind, Slot) for kind in kinds):
                return None
            return result(*(kind if isinstance(kind, Slot) else types.float64 for kind in kinds))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(v if isinstance(k, Slot) else _spread(builder, v) for k, v in pairs))

    templates.infer_global(function, types.Function(Typing))
    forms = [[Slot], [types.Float]] if arity == 2 else [[types.Any] * (arity - 1)]
    for rest in forms:
        lower_builtin(function, Slot, *rest)(generate)
    if arity == 2:
        lower_builtin(function, types.Float, Slot)(generate)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda code, a, b: getattr(code, name)(a, b, flags=_FUSE)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda code, a, b: code.fcmp_ordered(symbol, a, b)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda code, a, b: code.select(code.fcmp_ordered(symbol, a, b), a, b)


def _on_bits(name: str) -> Callable[..., Any]:
    return lambda code, a, b: code.bitcast(
        getattr(code, name)(code.bitcast(a, _BITS), code.bitcast(b, _BITS)), _VECTOR
    )


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(a.type, [a.type])
        symbol = f"llvm.{name}.v{GENES}{a.type.element.intrinsic_name}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [a])

    return emit


def _shift_bits(builder: Any, a: Any, places: Any) -> Any:
    """`places` is a constant, so LLVM keeps one of the two shifts."""
    bits, places = builder.bitcast(a, _BITS), builder.fptosi(places, _BITS)
    left, right = builder.shl(bits, places), builder.lshr(bits, builder.sub(_BITS(None), places))
    is_left = builder.icmp_signed(">", places, _BITS(None))
    return builder.bitcast(builder.select(is_left, left, right), _VECTOR)


def _anywhere(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(GENES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


for _name in "add", "sub", "mul":
    _define(getattr(operator, _name), _SLOT, _arithmetic(f"f{_name}"))
    _define(getattr(operator, f"i{_name}"), _SLOT, _arithmetic(f"f{_name}"))
_define(operator.truediv, _SLOT, lambda code, a, b: code.fdiv(a, b))
_define(operator.lt, _MASK, _comparison("<"))
_define(operator.eq, _MASK, _comparison("=="))
_define(operator.gt, _MASK, _comparison(">"))
_define(operator.and_, _MASK, lambda code, a, b: code.and_(a, b))
_define(operator.or_, _MASK, lambda code, a, b: code.or_(a, b))
_define(operator.invert, _MASK, lambda code, a: code.xor(a, a.type([1] * GENES)), 1)
_define(operator.neg, _SLOT, lambda code, a: code.fneg(a), 1)
_define(abs, _SLOT, _llvm("fabs"), 1)
_define(lanes.sqrt, _SLOT, _llvm("sqrt"), 1)
_define(lanes.maximum, _SLOT, _pick(">"))
_define(lanes.minimum, _SLOT, _pick("<"))
_define(lanes.add_bits, _SLOT, _on_bits("add"))
_define(lanes.subtract_bits, _SLOT, _on_bits("sub"))
_define(lanes.shift_bits, _SLOT, _shift_bits)
_define(lanes.where, _SLOT, lambda code, *vectors: code.select(*vectors), 3)
_define(lanes.anywhere, types.boolean, _anywhere, 1)


def _address(builder: Any, slots: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(slots, _VECTOR.as_pointer()), [index], inbounds=True)


@intrinsic  # type: ignore[untyped-decorator]
def get(_: Any, slots: Any, index: Any) -> Any:
    """The slot at `index`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(builder, *values), align=8)

    return _SLOT(_SLOTS, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def put(_: Any, slots: Any, index: Any, value: Any) -> Any:
    """Write the slot at `index`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(builder, *values[:2]), align=8)
        return context.get_dummy_value()

    return types.void(_SLOTS, types.intp, _SLOT), generate


@intrinsic  # type: ignore[untyped-decorator]
def every(_: Any, value: Any) -> Any:
    """The same value for every gene."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(builder, values[0])

    return _SLOT(types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def rough_inverse_root(_: Any, value: Any) -> Any:
    """1 / sqrt(value) in single precision, which takes a third of the time."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        single = builder.fptrunc(values[0], ir.VectorType(ir.FloatType(), GENES))
        root = _llvm("sqrt")(builder, single)
        return builder.fpext(builder.fdiv(single.type([1.0] * GENES), root), _VECTOR)

    return _SLOT(_SLOT), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, doubles: Any, index: Any) -> Any:
    """Ask for the cache line of doubles[index], which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # Read data to keep.
        return context.get_dummy_value()

    return types.void(_SLOTS, types.intp), generate

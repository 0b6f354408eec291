"""Shorter ways through Numba's typing and lowering, for the arithmetic that kernels consist of."""

import collections
import contextlib
import operator
from typing import Any

from llvmlite import ir as llvm_ir
from numba import types
from numba.core import ir, lowering, typed_passes
from numba.core.compiler_machinery import AnalysisPass, register_pass

from wilks._compiled._source import typed
from wilks._compiled.lanes import Lanes

_PLAIN = Lanes, types.Number, types.Boolean
_signatures: dict[Any, Any] = {}


class RememberingTyper:
    """A typing context that resolves each call once. Numba tries every template at every line."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not all(isinstance(kind, (*_PLAIN, types.CPointer)) for kind in arguments):
            return self._context.resolve_function_type(function, arguments, keywords)
        key = function, tuple(arguments)
        if _signatures.get(key) is None:
            _signatures[key] = self._context.resolve_function_type(function, arguments, keywords)
        return _signatures[key]


class _Builder(llvm_ir.IRBuilder):  # type: ignore[misc]
    def extract_value(self, whole: Any, index: Any, name: str = "") -> Any:
        """What was just packed needs no unpacking. Instructions are costly to build."""
        part = whole
        while isinstance(part, llvm_ir.InsertValue) and len(part.indices) == 1:
            if part.indices[0] == index:
                return part.value
            part = part.aggregate
        return super().extract_value(whole, index, name)


class _Lower(lowering.Lower):  # type: ignore[misc]
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder = _Builder(self.entry_block)
        assigned = collections.Counter(
            line.target.name
            for block in self.blocks.values()
            for line in block.find_insts(ir.Assign)
        )
        # Variables that are set only on entry, as arguments are, need no place in memory.
        names = (line.target.name for line in self.blocks[self.firstblk].find_insts(ir.Assign))
        self._fixed: dict[str, Any] = {
            name: None
            for name in names
            if assigned[name] == 1 and not self._is_counted(self.typeof(name))
        }

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._fixed:
            self._fixed[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self._fixed[name] if name in self._fixed else super().loadvar(name)

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        """Numba types each operator again, up to four times, in search of a form for constants."""
        signature = self.fndesc.calltypes[expression]
        is_plain = all(isinstance(kind, _PLAIN) for kind in signature.args)
        if is_plain and function not in (operator.pow, operator.ipow):
            with contextlib.suppress(NotImplementedError):
                generate = self.context.get_function(function, signature)
                operands = [
                    self._cast_var(operand, kind)
                    for operand, kind in zip(
                        (expression.lhs, expression.rhs), signature.args, strict=True
                    )
                ]
                value = generate(self.builder, operands)
                return self.context.cast(self.builder, value, signature.return_type, result)
        return super().lower_binop(result, expression, function)

    def _is_counted(self, kind: Any) -> bool:
        model = self.context.data_model_manager[kind]
        return bool(self.context.enable_nrt and model.contains_nrt_meminfo())

    def delvar(self, name: str) -> None:
        """Numba would load the variable and fill it with zeros, even if it holds no reference."""
        if self._is_counted(self.typeof(name)):
            super().delvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class PlainLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "wilks_lowering"
    lowering_class = _Lower


@register_pass(mutates_CFG=False, analysis_only=True)
class SourceTyping(AnalysisPass):  # type: ignore[misc]
    """Types a function by `_source`. Numba's IR is left empty, since only its names are read."""

    _name = "wilks_source_typing"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        identity, state.args = state.func_id, tuple(state.args)
        body = typed(state.typingctx, identity.func, state.args)
        place, names = ir.Loc.from_function_id(identity), body.arguments
        blocks = {0: ir.Block(ir.Scope(None, place), place)}
        state.func_ir = ir.FunctionIR(blocks, False, identity, place, {}, len(names), names)
        state.typemap = {f"arg.{name}": kind for name, kind in zip(names, state.args, strict=True)}
        state.return_type, state.calltypes = body.result, {}
        return False


class _LowerSource(lowering.Lower):  # type: ignore[misc]
    def lower_normal_function(self, description: Any) -> None:
        self.setup_function(description)
        self.builder = builder = _Builder(self.entry_block)
        values = self.extract_function_arguments()
        builder.branch(start := builder.append_basic_block())
        builder.position_at_end(start)
        body = typed(self.context.typing_context, self.func_ir.func_id.func, description.argtypes)
        result = body.emit(self.context, builder, values, {})
        returned = self.context.get_return_value(builder, body.result, result)
        self.call_conv.return_value(builder, returned)

    def init(self) -> None:
        """Nothing of Numba's IR needs looking at."""


@register_pass(mutates_CFG=False, analysis_only=False)
class SourceLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "wilks_source_lowering"
    lowering_class = _LowerSource

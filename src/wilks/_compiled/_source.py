"""A short front end for Numba, which goes from a function's source straight to LLVM's IR.

Numba's own works from bytecode, through twenty passes, and takes twice as long as LLVM does. This
one leaves the meaning of every operator and call to Numba, and copies `inline` helpers in as it
goes. It reads only plain code:

- assignments, `if`, `while`, `break`, `continue` and `return`;
- `for` over a tuple, or over a `range` whose step is a constant;
- arithmetic, single comparisons, `and`, `or`, `not`, `x if c else y` and `x is None`;
- tuples, indexing without slices, attributes, and calls without keywords.

A variable has one type throughout its function. Arrays are borrowed, so none can be made.
"""

import ast
import builtins
import collections
import functools
import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from numba import types
from numba.core.errors import TypingError

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.Pow: operator.pow, ast.LShift: operator.lshift, ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.USub: operator.neg,
    ast.Invert: operator.invert, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Eq: operator.eq, ast.NotEq: operator.ne,
}  # fmt: skip
_VARIES = object()


class MissingSourceError(Exception):
    """A function's file is absent, or has changed since it was imported."""


class Frame:
    """One copy of a function's body, while its instructions are written."""

    def __init__(self, context: Any, builder: Any, found: dict[Any, Any]) -> None:
        self.context, self.builder, self.found = context, builder, found
        self.values: dict[str, Any] = {}  # or their addresses, if they are assigned repeatedly
        self.loops: list[tuple[Any, Any]] = []  # where `continue` and `break` go
        self.returns: list[tuple[Any, Any]] = []  # each value, and the block that has it

    def block(self) -> Any:
        return self.builder.append_basic_block()

    def go(self, block: Any) -> None:
        if not self.builder.block.is_terminated:
            self.builder.branch(block)

    def join(self, ends: Sequence[tuple[Any, Any]]) -> Any:
        """Continue after these open blocks, with the value of the one that was taken."""
        if len(ends) == 1:
            self.builder.position_at_end(ends[0][1])
            return ends[0][0]
        after = self.block()
        for _, block in ends:
            self.builder.position_at_end(block)
            self.builder.branch(after)
        self.builder.position_at_end(after)
        value = self.builder.phi(ends[0][0].type)
        for end in ends:
            value.add_incoming(*end)
        return value


Emit = Callable[[Frame], Any]


class Term(NamedTuple):
    """An expression: its Numba type, and what writes its instructions."""

    kind: Any
    emit: Emit
    constant: Any = _VARIES

    def to(self, frame: Frame, kind: Any) -> Any:
        value = self.emit(frame)
        if kind == self.kind:
            return value
        return frame.context.cast(frame.builder, value, self.kind, kind)


def _given(kind: Any, value: Any) -> Term:
    return Term(kind, lambda _: value)


@functools.cache
def _functions_in(path: str) -> dict[CodeType, ast.FunctionDef]:
    """Keyed by their code, so that a file which has changed since the import matches nothing."""
    tree = ast.parse(Path(path).read_bytes())
    nodes = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    codes = compile(tree, path, "exec", dont_inherit=True).co_consts
    return {c: nodes[c.co_name] for c in codes if isinstance(c, CodeType) and c.co_name in nodes}


@functools.cache
def _resolve(typer: Any, function: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
    callee = typer.resolve_value_type(function)
    signature = typer.resolve_function_type(callee, kinds, {})
    if signature is None:
        raise TypingError(f"{function} does not take {kinds}.")
    return callee, signature


class Body:
    """A function, typed for its arguments. Methods named after syntax return what emits it."""

    def __init__(self, typer: Any, function: FunctionType, kinds: tuple[Any, ...]) -> None:
        try:
            node = _functions_in(function.__code__.co_filename)[function.__code__]
        except (OSError, SyntaxError, ValueError, KeyError) as error:
            raise MissingSourceError(function.__name__) from error
        self.typer, self.function = typer, function
        self.arguments = [argument.arg for argument in node.args.args]
        self.kinds = dict(zip(self.arguments, kinds, strict=True))
        self.assigned = collections.Counter(self.arguments) + collections.Counter(
            name.id
            for name in ast.walk(node)
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
        )
        self.signature, self.widened = kinds, True
        while self.widened:
            self.widened = False
            self.code = self.block([*node.body, ast.Return(None, lineno=node.lineno)])[0]

    @property
    def result(self) -> Any:
        return self.kinds["return"]

    def emit(self, context: Any, builder: Any, values: Sequence[Any], found: dict[Any, Any]) -> Any:
        """Write the body's instructions here, and return its result. `found` saves look-ups."""
        frame = Frame(context, builder, found)
        for name, kind, value in zip(self.arguments, self.signature, values, strict=True):
            self.store(frame, name, _given(kind, value))
        self.code(frame)
        return frame.join(frame.returns)

    # Variables

    def unify(self, first: Any, second: Any) -> Any:
        if (kind := self.typer.unify_pairs(first, second)) is None:
            raise TypingError(f"A value is both {first} and {second}.")
        return kind

    def declare(self, name: str, kind: Any) -> None:
        if (known := self.kinds.setdefault(name, kind)) != kind:
            self.kinds[name] = self.unify(known, kind)
            self.widened |= self.kinds[name] != known

    def store(self, frame: Frame, name: str, term: Term) -> None:
        value = term.to(frame, self.kinds[name])
        if self.assigned[name] == 1:
            frame.values[name] = value
            return
        if name not in frame.values:
            with frame.builder.goto_entry_block():
                frame.values[name] = frame.builder.alloca(value.type)
        frame.builder.store(value, frame.values[name])

    def assign(self, target: Any, kind: Any) -> Callable[[Frame, Any], object]:
        """What gives the target a value of this type."""
        if isinstance(target, ast.Name):
            self.declare(target.id, kind)
            return lambda frame, value: self.store(frame, target.id, _given(kind, value))
        if isinstance(target, ast.Tuple):
            parts = [self.assign(*pair) for pair in zip(target.elts, kind, strict=True)]
            return lambda frame, value: [
                part(frame, frame.builder.extract_value(value, i)) for i, part in enumerate(parts)
            ]
        place = self.term(target.value), self.term(target.slice)
        return lambda frame, value: self.call(operator.setitem, *place, _given(kind, value)).emit(
            frame
        )

    # Statements. Each also says whether what follows it can be reached.

    def block(self, nodes: Sequence[ast.stmt]) -> tuple[Emit, bool]:
        steps, goes_on = [], True
        for node in nodes:
            try:
                step, goes_on = self.handler(node)(node)
            except TypingError as error:
                error.add_note(f"in {self.function.__name__}, line {node.lineno}")
                raise
            steps.append(step)
            if not goes_on:
                break
        return lambda frame: [step(frame) for step in steps], goes_on

    def handler(self, node: ast.AST) -> Any:
        if handle := getattr(self, f"on_{type(node).__name__.lower()}", None):
            return handle
        raise TypingError(f"This is not plain enough for a kernel: {ast.unparse(node)}")

    def on_expr(self, node: ast.Expr) -> tuple[Emit, bool]:
        is_docstring = isinstance(node.value, ast.Constant)
        return (lambda _: None) if is_docstring else self.term(node.value).emit, True

    def on_assign(self, node: ast.Assign) -> tuple[Emit, bool]:
        pairs = [(node.targets, node.value)]
        if isinstance(node.value, ast.Tuple) and [*map(type, node.targets)] == [ast.Tuple]:
            names: Any = node.targets[0]
            pairs = [([a], b) for a, b in zip(names.elts, node.value.elts, strict=True)]
        terms = [self.term(value) for _, value in pairs]
        stores = [
            (index, self.assign(target, terms[index].kind))
            for index, (targets, _) in enumerate(pairs)
            for target in targets
        ]

        def emit(frame: Frame) -> None:
            values = [term.emit(frame) for term in terms]
            for index, store in stores:
                store(frame, values[index])

        return emit, True

    def on_augassign(self, node: ast.AugAssign) -> tuple[Emit, bool]:
        return self.on_assign(
            ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value))
        )

    def on_return(self, node: ast.Return) -> tuple[Emit, bool]:
        term = self.constant(None) if node.value is None else self.term(node.value)
        self.declare("return", term.kind)

        def emit(frame: Frame) -> None:
            frame.returns.append((term.to(frame, self.result), frame.builder.block))

        return emit, False

    def on_break(self, _: ast.Break) -> tuple[Emit, bool]:
        return lambda frame: frame.go(frame.loops[-1][1]), False

    def on_continue(self, _: ast.Continue) -> tuple[Emit, bool]:
        return lambda frame: frame.go(frame.loops[-1][0]), False

    def on_if(self, node: ast.If) -> tuple[Emit, bool]:
        test = self.truth(node.test)
        if test.constant is not _VARIES:
            return self.block(node.body if test.constant else node.orelse)
        branches = self.block(node.body), self.block(node.orelse)
        goes_on = branches[0][1] or branches[1][1]

        def emit(frame: Frame) -> None:
            starts, after = (frame.block(), frame.block()), frame.block() if goes_on else None
            frame.builder.cbranch(test.emit(frame), *starts)
            for start, (branch, is_open) in zip(starts, branches, strict=True):
                frame.builder.position_at_end(start)
                branch(frame)
                if is_open:
                    frame.go(after)
            if goes_on:
                frame.builder.position_at_end(after)

        return emit, goes_on

    def loop(self, node: ast.For | ast.While) -> Callable[[Frame, Emit, Emit], None]:
        """What emits the loop, given its test and what begins each round."""
        if node.orelse:
            raise TypingError("A kernel's loop cannot have an else.")
        body, is_open = self.block(node.body)

        def emit(frame: Frame, test: Emit, begin: Emit) -> None:
            head, start, after = frame.block(), frame.block(), frame.block()
            frame.go(head)
            frame.builder.position_at_end(head)
            frame.builder.cbranch(test(frame), start, after)
            frame.builder.position_at_end(start)
            begin(frame)
            frame.loops.append((head, after))
            body(frame)
            frame.loops.pop()
            if is_open:
                frame.go(head)
            frame.builder.position_at_end(after)

        return emit

    def on_while(self, node: ast.While) -> tuple[Emit, bool]:
        test, loop = self.truth(node.test), self.loop(node)
        return lambda frame: loop(frame, test.emit, lambda _: None), True

    def on_for(self, node: ast.For) -> tuple[Emit, bool]:
        items, zero, one = None, self.constant(0), self.constant(1)
        if isinstance(node.iter, ast.Call) and self.named(node.iter.func) is range:
            given = [self.term(argument) for argument in node.iter.args]
            start, stop, step = [zero, *given, one] if len(given) == 1 else [*given, one][:3]
        else:
            items = self.term(node.iter)
            start, stop, step = zero, self.constant(len(items.kind)), one
        if step.constant is _VARIES:
            raise TypingError("The step of a kernel's range must be a constant.")
        store = self.assign(node.target, types.intp if items is None else items.kind.dtype)
        loop = self.loop(node)

        def emit(frame: Frame) -> None:
            builder, first, last = frame.builder, *(x.to(frame, types.intp) for x in (start, stop))
            whole = None if items is None else _given(items.kind, items.emit(frame))
            with builder.goto_entry_block():
                counter = builder.alloca(first.type)
            builder.store(first, counter)

            def begin(frame: Frame) -> None:
                value = builder.load(counter)
                builder.store(builder.add(value, step.emit(frame), flags=["nsw"]), counter)
                if whole is not None:
                    value = self.call(operator.getitem, whole, _given(types.intp, value)).emit(
                        frame
                    )
                store(frame, value)

            symbol = "<" if step.constant > 0 else ">"
            loop(frame, lambda _: builder.icmp_signed(symbol, builder.load(counter), last), begin)

        return emit, True

    # Expressions

    def term(self, node: ast.expr) -> Term:
        if (value := self.named(node)) is not _VARIES:
            return self.constant(value)
        term: Term = self.handler(node)(node)
        return term

    def named(self, node: ast.expr) -> Any:
        """The value of a literal, a global, or a module's attribute."""
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name) and node.id not in self.assigned:
            names = self.function.__globals__
            return names[node.id] if node.id in names else getattr(builtins, node.id)
        if isinstance(node, ast.Attribute) and (owner := self.named(node.value)) is not _VARIES:
            return getattr(owner, node.attr)
        return _VARIES

    def constant(self, value: Any) -> Term:
        kind = types.unliteral(self.typer.resolve_value_type(value))
        if value is None:
            return Term(kind, lambda frame: frame.context.get_dummy_value(), value)
        return Term(kind, lambda f: f.context.get_constant_generic(f.builder, kind, value), value)

    def on_name(self, node: ast.Name) -> Term:
        name = node.id
        if name not in self.kinds:
            raise TypingError(f"{name} is read before it is assigned.")
        if self.assigned[name] == 1:
            return Term(self.kinds[name], lambda frame: frame.values[name])
        return Term(self.kinds[name], lambda frame: frame.builder.load(frame.values[name]))

    def on_attribute(self, node: ast.Attribute) -> Term:
        owner = self.term(node.value)
        if (kind := self.typer.resolve_getattr(owner.kind, node.attr)) is None:
            raise TypingError(f"{owner.kind} has no attribute {node.attr}.")

        def emit(frame: Frame) -> Any:
            read = frame.context.get_getattr(owner.kind, node.attr)
            return read(frame.context, frame.builder, owner.kind, owner.emit(frame), node.attr)

        return Term(kind, emit)

    def on_tuple(self, node: ast.Tuple) -> Term:
        parts = [self.term(part) for part in node.elts]
        kind = types.BaseTuple.from_types([part.kind for part in parts])
        return Term(
            kind, lambda f: f.context.make_tuple(f.builder, kind, [x.emit(f) for x in parts])
        )

    def on_subscript(self, node: ast.Subscript) -> Term:
        whole, index = self.term(node.value), self.term(node.slice)
        if isinstance(whole.kind, types.BaseTuple) and index.constant is not _VARIES:
            at = range(len(whole.kind))[index.constant]
            return Term(whole.kind[at], lambda f: f.builder.extract_value(whole.emit(f), at))
        return self.call(operator.getitem, whole, index)

    def operate(self, symbol: ast.AST, *nodes: ast.expr) -> Term:
        function, terms = _OPERATORS[type(symbol)], [self.term(node) for node in nodes]
        if all(isinstance(term.constant, int | float) for term in terms):
            return self.constant(function(*(term.constant for term in terms)))
        return self.call(function, *terms)

    def on_binop(self, node: ast.BinOp) -> Term:
        return self.operate(node.op, node.left, node.right)

    def on_unaryop(self, node: ast.UnaryOp) -> Term:
        if not isinstance(node.op, ast.Not):
            return self.operate(node.op, node.operand)
        test = self.truth(node.operand)
        return Term(types.boolean, lambda frame: frame.builder.not_(test.emit(frame)))

    def on_compare(self, node: ast.Compare) -> Term:
        (symbol,), (other,) = node.ops, node.comparators
        if isinstance(symbol, ast.Is) and self.named(other) is None:
            return self.constant(self.term(node.left).kind == types.none)
        return self.operate(symbol, node.left, other)

    def truth(self, node: ast.expr) -> Term:
        if isinstance(node, ast.BoolOp):
            return self.connect(node.op, [self.truth(value) for value in node.values])
        term = self.term(node)
        return (
            term if term.kind == types.boolean else self.call(operator.ne, term, self.constant(0))
        )

    def on_boolop(self, node: ast.BoolOp) -> Term:
        if any(self.term(value).kind != types.boolean for value in node.values):
            raise TypingError("Outside a condition, `and` and `or` take only truth values.")
        return self.truth(node)

    def connect(self, symbol: ast.boolop, tests: list[Term]) -> Term:
        if len(tests) == 1:
            return tests[0]
        rest = self.connect(symbol, tests[1:])
        if isinstance(symbol, ast.And):
            return self.choose(tests[0], rest, self.constant(False))
        return self.choose(tests[0], self.constant(True), rest)

    def on_ifexp(self, node: ast.IfExp) -> Term:
        return self.choose(self.truth(node.test), self.term(node.body), self.term(node.orelse))

    def choose(self, test: Term, *options: Term) -> Term:
        kind = self.unify(*(option.kind for option in options))

        def emit(frame: Frame) -> Any:
            starts, ends = (frame.block(), frame.block()), []
            frame.builder.cbranch(test.emit(frame), *starts)
            for start, option in zip(starts, options, strict=True):
                frame.builder.position_at_end(start)
                ends.append((option.to(frame, kind), frame.builder.block))
            return frame.join(ends)

        return Term(kind, emit)

    def on_call(self, node: ast.Call) -> Term:
        function, terms = self.named(node.func), [self.term(argument) for argument in node.args]
        if function is _VARIES or node.keywords:
            raise TypingError(f"A kernel calls only globals, without keywords: {ast.unparse(node)}")
        if function in (min, max) and [term.kind for term in terms] == [types.intp] * 2:
            return _extreme("<" if function is min else ">", *terms)
        if not getattr(function, "targetoptions", {}).get("forceinline"):
            return self.call(function, *terms)
        body = typed(self.typer, function.py_func, tuple(term.kind for term in terms))
        return Term(
            body.result,
            lambda f: body.emit(f.context, f.builder, [term.emit(f) for term in terms], f.found),
        )

    def call(self, function: Any, *terms: Term) -> Term:
        """Whatever Numba makes of the function."""
        try:
            callee, signature = _resolve(self.typer, function, tuple(term.kind for term in terms))
        except TypingError:  # Some intrinsics need to know a constant.
            if not any(isinstance(term.constant, int) for term in terms):
                raise
            kinds = (types.maybe_literal(term.constant) or term.kind for term in terms)
            callee, signature = _resolve(self.typer, function, tuple(kinds))
        if isinstance(signature.return_type, types.Array):
            raise TypingError("A kernel can neither make nor slice an array.")
        wanted = [types.unliteral(kind) for kind in signature.args]

        def emit(frame: Frame) -> Any:
            if (generate := frame.found.get((callee, signature))) is None:
                generate = frame.context.get_function(callee, signature)
                frame.found[callee, signature] = generate
            values = [term.to(frame, kind) for term, kind in zip(terms, wanted, strict=True)]
            return generate(frame.builder, values)

        return Term(types.unliteral(signature.return_type), emit)


def _extreme(symbol: str, *terms: Term) -> Term:
    """`min` or `max` of integers, for which Numba would compile a function."""

    def emit(frame: Frame) -> Any:
        values = [term.emit(frame) for term in terms]
        return frame.builder.select(frame.builder.icmp_signed(symbol, *values), *values)

    return Term(types.intp, emit)


typed = functools.cache(Body)

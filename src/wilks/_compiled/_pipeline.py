"""Numba's compiler, less the work that it would repeat.

Left alone, Numba optimises each function together with all that it calls and turns it into machine
code, so a helper at the bottom is compiled again for every function above it. Here a helper stays
LLVM's IR until a kernel takes it in. A shared helper becomes machine code once, which kernels call.
"""

import contextlib
import gc
from collections.abc import Iterable, Iterator
from typing import Any

from llvmlite import binding as llvm
from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.registry import CPUDispatcher

from wilks._compiled._shortcuts import PlainLowering, RememberingTyper, SourceLowering, SourceTyping
from wilks._compiled._source import MissingSourceError
from wilks._compiled.registers import WIDTH

# Families whose kernels keep to the plain code that `_source` reads.
_FROM_SOURCE = ("wilks.counts.",)
# For `with`, inner functions, array expressions and literal_unroll, which helpers cannot use.
_SKIPPED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    untyped_passes.FindLiterallyCalls,
    typed_passes.NopythonRewrites,
)


def _callers_first(libraries: Iterable[Any]) -> list[Any]:
    """These and the helpers that they reach. The linker drops what nothing has called yet."""
    done: dict[Any, None] = {}

    def visit(library: Any) -> None:
        if library not in done:
            for callee in library._linking_libraries if isinstance(library, _Unlinked) else ():
                visit(callee)
            done[library] = None

    for library in libraries:
        visit(library)
    return list(reversed(done))


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A kernel's machine code."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.enable_object_caching()
        self.shared: list[Any] = []  # All that it calls outside itself, callees first.

    @property
    def is_light(self) -> bool:
        """Whether one round of optimisation will do, since shared helpers do the work."""
        return any(
            isinstance(each, _Shared) for each in (self, *self.shared, *self._linking_libraries)
        )

    def _optimize_functions(self, module: Any) -> None:
        # Unpacking Python's arguments needs no second polish either.
        if not self.is_light and module.name != "wrapper":
            super()._optimize_functions(_Definitions(module) if _PASSES_BY_FUNCTION else module)

    def _optimize_final_module(self) -> None:
        if not self.is_light:
            super()._optimize_final_module()
            return
        # Lanes are vectorised and unrolled as they are written.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_interleaving = tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)

    def finalize(self) -> None:
        reached = _callers_first(self._linking_libraries)  # type: ignore[has-type]
        called = [library for library in reached if isinstance(library, _Shared)]
        self.shared = list(dict.fromkeys(each for one in called for each in (*one.shared, one)))
        self._linking_libraries = [library for library in reached if library not in called]
        super().finalize()

    def _verify_declare_only_symbols(self) -> None:
        if not self.shared:
            super()._verify_declare_only_symbols()


class _Shared(_Library):
    """A shared helper's machine code."""

    @property
    def symbol(self) -> str:
        """The helper's own name in the machine code."""
        return self._symbol

    def add_ir_module(self, module: Any) -> None:
        function = next(f for f in module.functions if not f.is_declaration)
        # Otherwise vectors that are spilled to the stack may straddle two cache lines.
        function.attributes.alignstack = 8 * WIDTH
        self._symbol: str = function.name
        super().add_ir_module(module)


class _Unlinked(_Library):
    """A helper's own IR."""

    def finalize(self) -> None:
        self._finalized = True


class _Definitions:
    """A module without its declarations, for each of which Numba would build a whole optimiser."""

    def __init__(self, module: Any) -> None:
        self.functions = [function for function in module.functions if not function.is_declaration]


_PASSES_BY_FUNCTION = llvm.llvm_version_info >= (20,)  # Earlier, one optimiser serves a module.


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes millions of objects, which the garbage collector would scan repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    library: type[_Library] = _Library
    skipped: tuple[Any, ...] = ()

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        with _without_collection():
            self.from_source = (function.__module__ or "").startswith(_FROM_SOURCE)
            if self.from_source:
                with contextlib.suppress(MissingSourceError):
                    return super().compile_extra(function)
            self.from_source, self.state.typingctx = False, RememberingTyper(self.state.typingctx)
            return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        if self.from_source:
            short = PassManager("from source")
            for step in SourceTyping, SourceLowering, typed_passes.NoPythonBackend:
                short.add_pass(step)
            short.finalize()
            return [short]
        (manager,) = super().define_pipelines()
        manager.passes = [
            (PlainLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in manager.passes
            if step not in self.skipped
        ]
        manager.finalize()
        return [manager]


class HelperCompiler(KernelCompiler):
    library: type[_Library] = _Unlinked
    skipped = _SKIPPED_PASSES

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True  # Python cannot call a helper.
        return super().compile_extra(function)


class SharedCompiler(HelperCompiler):
    library = _Shared


class Helper(CPUDispatcher):  # type: ignore[misc]
    """A function that compiled code calls."""

    def add_overload(self, compiled: Any) -> None:
        compiled.library.finalize()
        compiled = compiled._replace(entry_point=compiled.fndesc)  # Only a key.
        self.overloads[tuple(compiled.signature.args)] = compiled
        # Callers link the whole list, so that those compiled by Numba alone lack nothing.
        libraries = _callers_first([compiled.library])
        self.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, libraries)


class SharedHelper(Helper):
    """One compilation serves every constant argument."""

    def add_overload(self, compiled: Any) -> None:
        if self.targetctx.data_model_manager[compiled.signature.return_type].contains_nrt_meminfo():
            raise TypeError(f"{self.__name__} returns an array, so it cannot be a shared helper.")
        super().add_overload(compiled)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

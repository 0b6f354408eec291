"""The one way wilks calls Numba: compiler options and a disk cache that can be trusted."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Division by zero gives inf, as in C. Fusing a multiply and an add is the only liberty taken.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


@functools.cache
def _source_digest(family: str) -> str:
    """A digest of every file whose Numba code a kernel of this family can reach."""
    digest, shared = hashlib.sha256(), Path(__file__).parent
    for path in sorted({*shared.glob("*.py"), *(shared.parent / family).rglob("*.py")}):
        source = path.read_bytes()
        if b"numba" in source or b"_compiled.jit" in source:
            digest.update(source)
    return digest.hexdigest()[:12]


def jit(
    signature: Any = None,
    *,
    inline: bool = False,
    helper: bool = False,
    callback: bool = False,
    cache: bool = True,
) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for this CPU, to run without the GIL.

    With `helper` only kernels can call it, and with `inline` it is also copied into each call.
    Otherwise it is a kernel, cached on disk; with `callback` it is a C function whose `address`
    Cython can call.

    Specialise a kernel by closing over numbers, and call helpers as globals: Numba's cache
    misses whenever a compiled function is an argument or sits in a closure.
    """

    def compile_function(function: Callable[..., Any]) -> Any:
        if inline or helper:
            return numba.njit(
                forceinline=inline, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
            )(function)
        # Numba watches only the kernel's own file, and names the cache after the function.
        # The digest makes a change to a helper elsewhere miss; the constants give each
        # specialisation its own file, so that processes do not race for one index.
        constants = [str(cell.cell_contents) for cell in function.__closure__ or () if cache]
        digest = _source_digest(function.__module__.removeprefix("wilks.").partition(".")[0])
        function.__qualname__ = "_".join([function.__name__, *constants, digest])
        decorator = numba.cfunc if callback else functools.partial(numba.njit, nogil=True)
        try:
            return decorator(signature, cache=cache, **_OPTIONS)(function)
        except (RuntimeError, OSError):  # No folder is writable, or the disk is full.
            return decorator(signature, **_OPTIONS)(function)

    return compile_function

"""Numba's side of the kernels: its flags and types, and compiling one on first use, with a cache on disk."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target

from fastreg.kernels import cache, library
from fastreg.kernels.signatures import Signatures
from fastreg.kernels.simd import LANES

_SCALARS = {"I": types.int64, "D": types.float64, "?": types.boolean}
_NOTICE = "fastreg is compiling the kernels that this needs, once for this machine. That takes some seconds."

compiled_here: list[str] = []  # kernels that this process could not load
uncached: set[str] = set()  # those of them that no folder could keep
dispatchers: dict[str, Any] = {}
_locks = {os.getpid(): threading.RLock()}  # a forked child must not wait for its parent's threads
# Numba's own cache key misses callees in other files, and bounds checks.
_TARGET = (library.digest(), LANES, numba.config.CPU_NAME, library.processor_features(), numba.config.BOUNDSCHECK)
_DIGEST = hashlib.sha256(repr(_TARGET).encode()).hexdigest()[:12]


def _private_flags() -> dict[str, bool]:
    """Those that this Numba knows. They only save time: without its runtime, threads do not fight over counts."""
    flags = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
    return {name: value for name, value in flags.items() if hasattr(cpu_target.options, name)}


# No fastmath flag is set: it would hide NaN and break compensated sums. Sums vectorise through `simd`.
HELPER_FLAGS = {"nogil": True, "error_model": "numpy", "fastmath": False, **_private_flags()}
_KERNEL_FLAGS = {name: value for name, value in HELPER_FLAGS.items() if name != "no_cpython_wrapper"}


def helper(function: Callable[..., Any], *, inline: bool) -> Any:
    return numba.njit(**HELPER_FLAGS, forceinline=inline)(function)


def pasted(function: Callable[..., Any]) -> Any:
    return numba.njit(**HELPER_FLAGS, inline="always")(function)


def type_of(value: Any) -> Any:
    """Of a helper or an intrinsic that was made in the midst of compiling, which Numba has yet to hear of."""
    cpu_target.typing_context.refresh()
    cpu_target.target_context.refresh()
    return cpu_target.typing_context.resolve_value_type(value)


def numba_signature(signatures: Signatures, variant: str) -> Any:
    arguments = [
        types.Array(numba.from_dtype(np.dtype(each.dtype)), each.ndim, each.layout, readonly=each.readonly)
        if each.ndim
        else _SCALARS[each.dtype]
        for each in signatures.arguments(variant)
    ]
    results = [_SCALARS[letter] for letter in signatures.results]
    if len(results) > 1:
        return types.Tuple(results)(*arguments)
    return (results[0] if results else types.void)(*arguments)


def flat_function(signatures: Signatures) -> Any:
    """The kernel's function or, if it takes named tuples, one that takes their fields and passes them on."""
    function = signatures.function
    if not any(signatures.bundles):
        return function
    names, passed = list[str](), []
    scope = {"__name__": function.__module__, "body": pasted(function)}
    for place, bundle in enumerate(signatures.bundles):
        own = [f"{field}_{place}" for field in (bundle._fields if bundle else ["argument"])]
        names += own
        passed.append(f"bundle_{place}({', '.join(own)})" if bundle else own[0])
        scope[f"bundle_{place}"] = bundle
    source = f"def {function.__name__}({', '.join(names)}): return body({', '.join(passed)})"
    exec(compile(source, function.__code__.co_filename, "exec"), scope)
    return scope[function.__name__]


def dispatcher(signatures: Signatures, variant: str, *, announce: bool = True) -> Any:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("fastreg's kernels are vector code that only runs compiled. Unset NUMBA_DISABLE_JIT.")
    # Numba names cache files after the function. One name for each variant and digest means that a file
    # never holds two signatures, so processes that fill an empty cache together cannot mix them up.
    function, signature = flat_function(signatures), numba_signature(signatures, variant)
    twin = FunctionType(function.__code__, function.__globals__, function.__name__)
    twin.__qualname__ = f"{function.__name__}_{variant}_{_DIGEST}"
    with _locks.setdefault(os.getpid(), threading.RLock()):
        key = signatures.symbol(variant)
        if key not in dispatchers:
            made = numba.njit(**_KERNEL_FLAGS)(twin)
            if not cache.load(made, signature.args):
                if announce and not compiled_here and _is_watched():
                    print(_NOTICE, file=sys.stderr, flush=True)
                made.compile(signature)
                compiled_here.append(function.__name__)
                if not cache.save(made, signature.args):
                    uncached.add(function.__name__)
            made.disable_compile()
            dispatchers[key] = made
    return dispatchers[key]


def _is_watched() -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


def address(signatures: Signatures) -> int:
    (compiled,) = dispatcher(signatures, "").overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

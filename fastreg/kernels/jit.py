"""The decorators that own the JIT flags, the signatures and the disk cache.

A `kernel` is called from Python. Its annotations are its one signature, so a read-only or Fortran-ordered
argument never compiles it again. A `helper` is called from kernels and is linked into them.
"""

import contextlib
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_args

import llvmlite.binding
import numba
import numpy as np
from numba import types

from fastreg.kernels import cache

F = TypeVar("F", bound=Callable[..., Any])

# The metadata is (dtype, dimensions, layout, read-only). A dtype of None is taken from the argument.
Vector: TypeAlias = Annotated[np.ndarray, types.float64, 1, "C", True]
Matrix: TypeAlias = Annotated[np.ndarray, types.float64, 2, "C", True]
Cube: TypeAlias = Annotated[np.ndarray, types.float64, 3, "C", True]
Ints: TypeAlias = Annotated[np.ndarray, types.int64, 1, "C", True]
IntMatrix: TypeAlias = Annotated[np.ndarray, types.int64, 2, "C", True]
Int32s: TypeAlias = Annotated[np.ndarray, types.int32, 1, "C", True]
OutVector: TypeAlias = Annotated[np.ndarray, types.float64, 1, "C", False]
OutMatrix: TypeAlias = Annotated[np.ndarray, types.float64, 2, "C", False]
OutCube: TypeAlias = Annotated[np.ndarray, types.float64, 3, "C", False]
OutSums: TypeAlias = Annotated[np.ndarray, types.float64, 4, "C", False]
OutSumSets: TypeAlias = Annotated[np.ndarray, types.float64, 5, "C", False]
OutInts: TypeAlias = Annotated[np.ndarray, types.int64, 1, "C", False]
OutInt32s: TypeAlias = Annotated[np.ndarray, types.int32, 1, "C", False]
OutIntMatrix: TypeAlias = Annotated[np.ndarray, types.int64, 2, "C", False]
Strided: TypeAlias = Annotated[np.ndarray, types.float64, 2, "A", True]
Dense: TypeAlias = Annotated[np.ndarray, None, 2, "A", True]
Indices: TypeAlias = Annotated[np.ndarray, None, 1, "C", True]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def _cpu_features() -> str:
    if numba.config.CPU_FEATURES is not None:
        return numba.config.CPU_FEATURES
    try:
        features = llvmlite.binding.get_host_cpu_features().flatten().split(",")
    except RuntimeError:
        return ""
    return ",".join(name for name in features if numba.config.ENABLE_AVX or "avx" not in name)


CPU_FEATURES = _cpu_features()


def _digest() -> str:
    """Identify the compiled code. Numba's own cache key misses callees in other files, and bounds checks."""
    digest = hashlib.sha256(repr((numba.config.CPU_NAME, CPU_FEATURES, numba.config.BOUNDSCHECK)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_DIGEST = _digest()


def _private_flags() -> dict[str, bool]:
    """Those that this Numba knows. They only save time: without its runtime, threads do not fight over counts."""
    flags = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}
    try:
        from numba.core.registry import cpu_target

        return {name: value for name, value in flags.items() if hasattr(cpu_target.options, name)}
    except (ImportError, AttributeError):
        return {}


# No fastmath flag is set: it would hide NaN and break compensated sums. Sums vectorise through `simd`.
_HELPER_FLAGS = {"nogil": True, "error_model": "numpy", "fastmath": False, **_private_flags()}
_KERNEL_FLAGS = {name: value for name, value in _HELPER_FLAGS.items() if name != "no_cpython_wrapper"}


def helper(function: F) -> F:
    """Compile `function` into the kernels that call it."""
    return cast(F, numba.njit(**_HELPER_FLAGS)(function))


def inline(function: F) -> F:
    """A `helper` for inner loops, where a call would cost more than the body."""
    return cast(F, numba.njit(**_HELPER_FLAGS, forceinline=True)(function))


def kernel(function: F) -> F:
    """Compile `function` on first use, once for each dtype of its `Dense` or `Indices` arguments."""
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    generic = [i for i, hint in enumerate(hints) if hint in (Dense, Indices)]
    compiled: dict[str, Any] = {}

    def call(*args: Any) -> Any:
        variant = ""
        for i in generic:
            variant += args[i].dtype.char
        if variant not in compiled:
            compiled[variant] = _compile(function, variant, tuple(map(_numba_type, hints, args)))
        return compiled[variant](*args)

    call.__doc__, call.__wrapped__ = function.__doc__, function  # type: ignore[attr-defined]
    return cast(F, call)


def linked(compiled: F) -> F:
    """A `kernel` as a `helper`."""
    return helper(compiled.__wrapped__)  # type: ignore[attr-defined]


def _numba_type(hint: Any, value: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    _, dtype, ndim, layout, readonly = get_args(hint)
    return types.Array(dtype or numba.from_dtype(value.dtype), ndim, layout, readonly=readonly)


compiled_here: list[str] = []  # kernels that this process could not load
around_compiling: Callable[[], Any] = contextlib.nullcontext  # a higher layer puts its notice here
uncached: set[str] = set()  # those of them that no folder could keep
_dispatchers: dict[str, Any] = {}
_locks = {os.getpid(): threading.RLock()}  # a forked child must not wait for its parent's threads


def _compile(function: Any, variant: str, signature: tuple[Any, ...]) -> Any:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("fastreg's kernels are vector code that only runs compiled. Unset NUMBA_DISABLE_JIT.")
    # Numba names cache files after the function. One name for each variant and digest means that a file
    # never holds two signatures, so processes that fill an empty cache together cannot mix them up.
    twin = FunctionType(function.__code__, function.__globals__, function.__name__)
    twin.__qualname__ = f"{function.__name__}_{variant}_{_DIGEST}"
    with _locks.setdefault(os.getpid(), threading.RLock()):
        key = f"{function.__module__}.{twin.__qualname__}"
        if key not in _dispatchers:
            dispatcher = numba.njit(**_KERNEL_FLAGS)(twin)
            if not cache.load(dispatcher, signature):
                with around_compiling():
                    dispatcher.compile(signature)
                compiled_here.append(function.__name__)
                if not cache.save(dispatcher, signature):
                    uncached.add(function.__name__)
            dispatcher.disable_compile()
            _dispatchers[key] = dispatcher
    return _dispatchers[key]

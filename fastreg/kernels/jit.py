"""The decorators that own the JIT flags, the signatures and the disk cache.

A `kernel` is called from Python. Its annotations are its one signature, so a read-only or Fortran-ordered
argument never compiles it again. A `helper` is called from kernels and is linked into them.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_args

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock

F = TypeVar("F", bound=Callable[..., Any])

# The metadata is (dtype, dimensions, layout, read-only). A dtype of None is taken from the argument.
Vector: TypeAlias = Annotated[np.ndarray, types.float64, 1, "C", True]
Matrix: TypeAlias = Annotated[np.ndarray, types.float64, 2, "C", True]
Cube: TypeAlias = Annotated[np.ndarray, types.float64, 3, "C", True]
Ints: TypeAlias = Annotated[np.ndarray, types.int64, 1, "C", True]
Int32s: TypeAlias = Annotated[np.ndarray, types.int32, 1, "C", True]
OutVector: TypeAlias = Annotated[np.ndarray, types.float64, 1, "C", False]
OutMatrix: TypeAlias = Annotated[np.ndarray, types.float64, 2, "C", False]
OutCube: TypeAlias = Annotated[np.ndarray, types.float64, 3, "C", False]
OutInts: TypeAlias = Annotated[np.ndarray, types.int64, 1, "C", False]
OutIntMatrix: TypeAlias = Annotated[np.ndarray, types.int64, 2, "C", False]
Strided: TypeAlias = Annotated[np.ndarray, types.float64, 2, "A", True]
Dense: TypeAlias = Annotated[np.ndarray, None, 2, "A", True]
Indices: TypeAlias = Annotated[np.ndarray, None, 1, "C", True]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

CPU_FEATURES: str = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES


def _digest() -> str:
    """Identify the compiled code. Numba's own cache key misses callees in other files, and bounds checks."""
    digest = hashlib.sha256(repr((numba.config.CPU_NAME, CPU_FEATURES, numba.config.BOUNDSCHECK)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


_DIGEST = _digest()

# Without the runtime (_nrt) a kernel cannot allocate, and threads do not fight over reference counts.
# No fastmath flag is set: it would hide NaN and break compensated sums. Sums vectorise through `simd`.
_FLAGS = {"nogil": True, "error_model": "numpy", "fastmath": False, "_nrt": False, "no_cfunc_wrapper": True}


def helper(function: F) -> F:
    """Compile `function` into the kernels that call it."""
    return cast(F, numba.njit(**_FLAGS, no_cpython_wrapper=True)(function))


def inline(function: F) -> F:
    """A `helper` for inner loops, where a call would cost more than the body."""
    return cast(F, numba.njit(**_FLAGS, no_cpython_wrapper=True, forceinline=True)(function))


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

    call.__doc__ = function.__doc__
    return cast(F, call)


def _numba_type(hint: Any, value: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    _, dtype, ndim, layout, readonly = get_args(hint)
    return types.Array(dtype or numba.from_dtype(value.dtype), ndim, layout, readonly=readonly)


_dispatchers: dict[str, Any] = {}
uncached: set[str] = set()  # kernels that no folder could keep


class _LoadingContext:
    """Numba's target context, less the import of its whole library, which a cached kernel does not need."""

    def __init__(self, context: Any) -> None:
        self.context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)

    def refresh(self) -> None:
        pass


def _compile(function: Any, variant: str, signature: tuple[Any, ...]) -> Any:
    # Numba names cache files after the function. One name for each variant and digest means that a file
    # never holds two signatures, so processes that fill an empty cache together cannot mix them up.
    twin = FunctionType(function.__code__, function.__globals__, function.__name__)
    twin.__qualname__ = f"{function.__name__}_{variant}_{_DIGEST}"
    try:
        dispatcher = numba.njit(**_FLAGS, cache=True)(twin)
    except RuntimeError:  # no writable cache folder
        dispatcher = numba.njit(**_FLAGS)(twin)
        uncached.add(function.__name__)
    dispatcher = _dispatchers.setdefault(f"{function.__module__}.{twin.__qualname__}", dispatcher)
    with global_compiler_lock:
        if not dispatcher.signatures:
            context = _LoadingContext(dispatcher.targetctx)
            if function.__name__ not in uncached and (cached := FunctionCache(twin).load_overload(signature, context)):
                dispatcher.add_overload(cached)
            else:
                dispatcher.compile(signature)
            dispatcher.disable_compile()
    return dispatcher

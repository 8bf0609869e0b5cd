"""The decorators and annotations that kernels are written with. Numba is imported only if something must be compiled.

A `kernel` is called from Python. Its annotations are its signatures, so a read-only or Fortran-ordered argument never
needs another. A `helper` is called from kernels and is linked into them.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import numpy as np

from fastreg.kernels import library
from fastreg.kernels.signatures import Signatures

F = TypeVar("F", bound=Callable[..., Any])

# The metadata is (NumPy's letters for the dtypes, dimensions, layout, read-only). With several dtypes, a kernel has a
# variant for each, and its arguments of that annotation share one.
Vector: TypeAlias = Annotated[np.ndarray, "d", 1, "C", True]
Matrix: TypeAlias = Annotated[np.ndarray, "d", 2, "C", True]
Cube: TypeAlias = Annotated[np.ndarray, "d", 3, "C", True]
Ints: TypeAlias = Annotated[np.ndarray, "l", 1, "C", True]
IntMatrix: TypeAlias = Annotated[np.ndarray, "l", 2, "C", True]
Int32s: TypeAlias = Annotated[np.ndarray, "i", 1, "C", True]
OutVector: TypeAlias = Annotated[np.ndarray, "d", 1, "C", False]
OutMatrix: TypeAlias = Annotated[np.ndarray, "d", 2, "C", False]
OutCube: TypeAlias = Annotated[np.ndarray, "d", 3, "C", False]
OutSums: TypeAlias = Annotated[np.ndarray, "d", 4, "C", False]
OutSumSets: TypeAlias = Annotated[np.ndarray, "d", 5, "C", False]
OutInts: TypeAlias = Annotated[np.ndarray, "l", 1, "C", False]
OutInt32s: TypeAlias = Annotated[np.ndarray, "i", 1, "C", False]
OutIntMatrix: TypeAlias = Annotated[np.ndarray, "l", 2, "C", False]
Strided: TypeAlias = Annotated[np.ndarray, "d", 2, "A", True]
Dense: TypeAlias = Annotated[np.ndarray, "dflihbB", 2, "A", True]
Floats: TypeAlias = Annotated[np.ndarray, "df", 2, "A", True]
Indices: TypeAlias = Annotated[np.ndarray, "il", 1, "C", True]
Codes: TypeAlias = Annotated[np.ndarray, "ilhb", 1, "C", True]

Index: TypeAlias = int | np.uint64  # for helpers: Numba does not test an unsigned index for wrapping around

Batch: TypeAlias = list[tuple[int, str]]  # places in `every_kernel()`, and variants

_NO_KERNELS = ("compiler", "cache", "llvm", "_trampoline")  # modules that are imported only when needed
KERNELS: dict[Any, Signatures] = {}  # by what `kernel` returned


def _compiler() -> Any:
    return importlib.import_module("fastreg.kernels.compiler")


class _Deferred:
    """A helper or an intrinsic, which is made when Numba first asks for its type."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = functools.cache(make)

    @property
    def _numba_type_(self) -> Any:
        return _compiler().type_of(self.make())

    def __call__(self, *args: Any) -> Any:
        raise TypeError("A helper can be called only from a kernel.")


def helper(function: F) -> F:
    """Compile `function` into the kernels that call it."""
    return cast(F, _Deferred(lambda: _compiler().helper(function, inline=False)))


def inline(function: F) -> F:
    """A `helper` for inner loops, where a call would cost more than the body."""
    return cast(F, _Deferred(lambda: _compiler().helper(function, inline=True)))


def intrinsic(name: str) -> Any:
    """The operation "module.function" of the package `llvm`."""
    module, _, function = name.partition(".")
    return _Deferred(lambda: getattr(importlib.import_module(f"fastreg.kernels.llvm.{module}"), function))


def kernel(function: F) -> F:
    """Call `function` in the compiled library. Without one, or for arguments that it lacks, compile it on first use."""
    signatures, compiled = Signatures(function), dict[str, Any]()
    varying = signatures.varying

    def just_in_time(*args: Any) -> Any:
        variant = ""
        for place in varying:
            variant += args[place].dtype.char
        if variant not in compiled:
            compiled[variant] = _compiler().dispatcher(signatures, variant)
        return compiled[variant](*args)

    flat_call = library.bind(signatures, just_in_time)

    def with_bundles(*args: Any) -> Any:
        flat: list[Any] = []
        for argument, bundle in zip(args, signatures.bundles, strict=True):
            flat += argument if bundle else [argument]
        return flat_call(*flat)

    call = with_bundles if any(signatures.bundles) else flat_call
    KERNELS[call] = signatures
    return cast(F, call)


def linked(compiled: F) -> F:
    """A `kernel` as a `helper`."""
    return cast(F, helper(KERNELS[compiled].function))


def address(compiled: Any) -> int:
    """Where other kernels can call a `kernel` of one variant."""
    signatures = KERNELS[compiled]
    return library.address(signatures.symbol("") + library.DIRECT) or _compiler().address(signatures)


def every_kernel() -> list[Signatures]:
    """In the same order in every process."""
    import pkgutil

    for package in library.PACKAGES:
        for module in pkgutil.iter_modules([str(library.FOLDER / package)]):
            if module.name.isidentifier() and module.name not in _NO_KERNELS:
                importlib.import_module(".".join(filter(None, ["fastreg.kernels", package, module.name])))
    return sorted(KERNELS.values(), key=lambda signatures: signatures.symbol(""))


def batches() -> list[Batch]:
    """Every variant of every kernel, in groups that share their helpers, the largest group first."""
    groups: dict[tuple[str, str], Batch] = {}
    for place, signatures in enumerate(every_kernel()):
        for variant in signatures.variants():
            module = signatures.function.__module__ if variant[:1] in ("", "d") else ""
            groups.setdefault((module, variant[:1].strip("d")), []).append((place, variant))
    return sorted(groups.values(), key=len, reverse=True)


def compile_batch(batch: Batch) -> bool:
    """Into the cache. Returns whether a folder could keep it."""
    kernels = every_kernel()
    for place, variant in batch:
        _compiler().dispatcher(kernels[place], variant, announce=False)
    return not _compiler().uncached

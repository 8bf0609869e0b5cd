"""The kernels as they were compiled when the package was built, if those suit this processor and these sources.

A library's name holds its level of x86-64 and the digest of its sources, so a stale or foreign one is never opened.
``FASTREG_KERNELS`` is "jit" to use none, or the highest level to use, such as "v3".
"""

import ctypes
import functools
import hashlib
import os
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fastreg.kernels.signatures import Argument, Signatures

FOLDER = Path(__file__).parent
PACKAGES = ("", "l1", "sgd")  # the folders there that hold kernels
LANES_BY_LEVEL = {"v4": 8, "v3": 4, "v2": 2}
DIRECT = "direct"  # ends the name under which other kernels call one
_ASKS_FOR_NUMBA = ("NUMBA_BOUNDSCHECK", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")


class _Library(NamedTuple):
    level: str
    code: ctypes.CDLL
    trampoline: Any


@functools.cache
def digest() -> str:
    """Of all that the compiled code is made from."""
    total = hashlib.sha256()
    for folder in (FOLDER / package for package in (*PACKAGES, "llvm")):
        for name in sorted(os.listdir(folder)):
            if name.endswith((".py", ".c")):
                total.update((folder / name).read_bytes())
    return total.hexdigest()[:16]


def file_name(level: str) -> str:
    return f"kernels-{level}-{digest()}.so"


def _open() -> _Library | str:
    """Or why there is none."""
    wanted = os.environ.get("FASTREG_KERNELS") or "v4"
    if wanted not in ("jit", *LANES_BY_LEVEL):
        raise ValueError(f"FASTREG_KERNELS must be jit, v2, v3 or v4, not {wanted!r}.")
    if wanted == "jit":
        return "FASTREG_KERNELS asks for it"
    if asking := [name for name in _ASKS_FOR_NUMBA if os.environ.get(name, "") not in ("", "0")]:
        return f"{asking[0]} is set"
    try:
        from fastreg.kernels import _trampoline  # type: ignore[attr-defined]
    except ImportError:
        return "this install has no compiled library"
    highest = min(wanted, f"v{_trampoline.level()}")
    for level in LANES_BY_LEVEL:
        if level <= highest and (path := FOLDER / file_name(level)).exists():
            try:
                return _Library(level, ctypes.CDLL(str(path)), _trampoline)
            except OSError as error:
                return f"its compiled library does not load: {error}"
    return "no compiled library suits this processor and these sources"


_LIBRARY = _open()
IN_USE = not isinstance(_LIBRARY, str)


def description() -> str:
    if isinstance(_LIBRARY, str):
        return f"kernels compiled on first use, as {_LIBRARY}"
    return f"kernels compiled ahead of time for x86-64-{_LIBRARY.level}"


def processor_features() -> str:
    """Those that Numba would compile for."""
    import llvmlite.binding
    from numba import config

    if config.CPU_FEATURES is not None:
        return config.CPU_FEATURES
    try:
        features = llvmlite.binding.get_host_cpu_features().flatten().split(",")
    except RuntimeError:
        return ""
    return ",".join(name for name in features if config.ENABLE_AVX or "avx" not in name)


def lanes() -> int:
    """The doubles in a vector."""
    if not isinstance(_LIBRARY, str):
        return LANES_BY_LEVEL[_LIBRARY.level]
    features = processor_features().split(",")
    if "+avx512f" in features:
        return 8
    # NEON has 32 registers of two doubles, which hold the same tile as the 16 of AVX.
    return 4 if "+avx" in features or platform.machine() in ("arm64", "aarch64") else 2


def address(symbol: str) -> int | None:
    if isinstance(_LIBRARY, str):
        return None
    return ctypes.addressof(ctypes.c_char.in_dll(_LIBRARY.code, symbol))


@functools.cache
def _letters(argument: Argument) -> str:
    """As the trampoline reads it."""
    return f"{argument.dtype}{argument.ndim}{argument.layout}{'r' if argument.readonly else 'w'}"


def bind(signatures: Signatures, fallback: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls the variant that its arguments fit, or else `fallback`."""
    if isinstance(_LIBRARY, str):
        return fallback
    variants = [
        (address(signatures.symbol(variant)), "".join(map(_letters, signatures.arguments(variant))))
        for variant in signatures.variants()
    ]
    return _LIBRARY.trampoline.bind(variants, signatures.results, fallback)

"""Whether this machine can build the library, and for which levels of x86-64."""

import os
import platform
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

VARIABLE = "FASTREG_LEVELS"  # "native", "none", or some levels such as "v2 v3 v4"

# Only what trampoline.c tests the processor for. LLVM's own names for the levels would let it use a little more.
_V2 = ["popcnt", "ssse3", "sse4.2"]
_V3 = [*_V2, "avx", "avx2", "fma", "bmi", "bmi2"]
FEATURES = {"v2": _V2, "v3": _V3, "v4": [*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"]}


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")


def can_build() -> bool:
    if os.environ.get(VARIABLE) == "none" or (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return False
    if sys.maxsize < 2**32 or sysconfig.get_config_var("Py_GIL_DISABLED"):  # the trampoline is for the stable ABI
        return False
    return bool(shutil.which(compiler()[0])) and Path(sysconfig.get_path("include"), "Python.h").exists()


def _native() -> list[str]:
    from llvmlite.binding import get_host_cpu_features

    present = get_host_cpu_features()
    return [level for level, needed in FEATURES.items() if all(present.get(name) for name in needed)][-1:]


def wanted_levels() -> list[str]:
    asked = os.environ[VARIABLE]
    if unknown := set(asked.split()) - {"native", *FEATURES}:
        raise ValueError(f"{VARIABLE} takes native, none, or some of v2, v3 and v4; not {unknown.pop()!r}.")
    return _native() if asked == "native" else asked.split()

"""What setup.py adds to pyproject.toml: the trampoline, and a library of kernels beside it for each level."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from building.levels import FEATURES, VARIABLE, can_build, wanted_levels

_ROOT = Path(__file__).parent.parent
_TRAMPOLINE = "fastreg.kernels._trampoline"


class BuildKernels(build_ext):
    def run(self) -> None:
        import numpy  # which is not yet there when pip first reads setup.py

        self.include_dirs.append(numpy.get_include())
        super().run()
        folder = Path(self.get_ext_fullpath(_TRAMPOLINE)).resolve().parent
        levels = wanted_levels()
        for path in folder.glob("kernels-*.so"):
            if not self.inplace and path.name.split("-")[1] not in levels:
                path.unlink()  # an earlier build left it
        for level in levels:  # Numba takes its target from the environment, once for a process
            target = {
                "NUMBA_CPU_NAME": "x86-64",
                "NUMBA_CPU_FEATURES": ",".join("+" + name for name in FEATURES[level]),
            }
            inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
            command = [sys.executable, "-m", "building.objects", level, str(folder)]
            subprocess.run(command, cwd=_ROOT, env=inherited | target, check=True)


def options() -> dict[str, Any]:
    if not (os.environ.get(VARIABLE) and can_build()):
        return {}
    sources = ["fastreg/kernels/trampoline.c"]
    return {
        "ext_modules": [Extension(_TRAMPOLINE, sources, py_limited_api=True)],
        "cmdclass": {"build_ext": BuildKernels},
        "options": {"bdist_wheel": {"py_limited_api": "cp311"}},
    }

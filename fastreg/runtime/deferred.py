"""SciPy, imported a subpackage at a time on first use. Any of them takes longer to import than most fits take."""

import importlib
from typing import Any

from fastreg.runtime.threads import find_blas_again


class _SciPy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        module = importlib.import_module(f"scipy.{name}")
        find_blas_again()  # SciPy brings a BLAS of its own
        setattr(self, name, module)
        return module


scipy = _SciPy()

import os
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from fastreg.kernels import library

os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _numpy_in_examples(doctest_namespace):
    doctest_namespace["np"] = np


@pytest.fixture(autouse=True)
def _nothing_is_compiled():
    """Where there is a compiled library, no call in the whole suite falls back on the JIT."""
    yield
    if library.IN_USE and (compiler := sys.modules.get("fastreg.kernels.compiler")):
        compiled = list(compiler.dispatchers)
        compiler.dispatchers.clear()
        assert not compiled

"""Run the installed scikit-learn's tests of its linear models on fastreg's: ``python -m tests.sklearn_suite``.

As a pytest plugin, this puts our classes in place of its own.
`sklearn_differences.toml` lists the known failures under the reasons that docs/migrating.md gives.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from sklearn import linear_model

import fastreg

HERE = Path(__file__).parent
SHARED = sorted(set(fastreg.__all__) & set(linear_model.__all__))
FILES = "base bayes common coordinate_descent huber logistic quantile ridge sgd sparse_coordinate_descent"


def pytest_configure(config):
    """The tests import from the private modules too."""
    modules = [module for name, module in sys.modules.items() if name.startswith("sklearn.linear_model")]
    for name in "PoissonRegressor", "GammaRegressor", "TweedieRegressor":  # the tests make their data with this
        getattr(fastreg, name)._get_loss = getattr(linear_model, name)._get_loss
    for name in SHARED:
        for module in modules:
            if hasattr(module, name):
                setattr(module, name, getattr(fastreg, name))


@pytest.fixture(autouse=True)
def _seeded(request):
    """A few tests draw from a generator that they share, and so could fail by the chance of their order."""
    np.random.seed(0)
    if isinstance(shared := getattr(request.module, "rng", None), np.random.RandomState):
        shared.seed(0)


def pytest_collection_modifyitems(items):
    known = tomllib.loads((HERE / "sklearn_differences.toml").read_text())
    for item in items:
        for reason, names in known.items():
            if {item.name, item.originalname, f"{item.path.name}::{item.name}"} & set(names):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


if __name__ == "__main__":
    folder = Path(linear_model.__file__).parent
    paths = [*(folder / "tests" / f"test_{name}.py" for name in FILES.split()), folder / "_glm/tests/test_glm.py"]
    options = ["-q", "-n", "auto", "-p", "tests.sklearn_suite", "-p", "no:cacheprovider", "-c", "/dev/null"]
    sys.exit(subprocess.call([sys.executable, "-m", "pytest", *options, *sys.argv[1:], *paths]))

"""The kernels that were compiled ahead of time: which library is run, and what it takes."""

import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg
from fastreg.design import inputs
from fastreg.kernels import library
from fastreg.kernels.cholesky import solve_factored
from tests.reference import ROOT, python

ASKED_FOR_JIT = os.environ.get("FASTREG_KERNELS") == "jit" or "NUMBA_BOUNDSCHECK" in os.environ
pytestmark = pytest.mark.skipif(
    ASKED_FOR_JIT or not (library.IN_USE or os.environ.get("CI")), reason="this install has no compiled library"
)
VERSION = "from fastreg.cli import main; main(['--version'])"


@pytest.fixture
def install(tmp_path):
    shutil.copytree(ROOT / "fastreg", tmp_path / "fastreg", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_the_version_names_the_library(install):
    assert "ahead of time for x86-64-v" in python(VERSION, install)
    assert "on first use, as FASTREG_KERNELS" in python(VERSION, install, FASTREG_KERNELS="jit")
    assert "on first use, as NUMBA_BOUNDSCHECK" in python(VERSION, install, NUMBA_BOUNDSCHECK="1")
    assert "nothing to do" in python("from fastreg.cli import main; main(['warmup'])", install)


@pytest.mark.parametrize("name", ["gram.py", "llvm/simd.py", "trampoline.c"])
def test_a_library_of_other_sources_is_not_run(name, install):
    with open(install / "fastreg/kernels" / name, "a") as source:
        source.write("\n")
    assert "on first use, as no compiled library suits" in python(VERSION, install)


def test_a_library_for_a_newer_processor_is_not_run(install):
    older = "from fastreg.kernels import _trampoline; _trampoline.level = lambda: 1; "
    assert "on first use, as no compiled library suits" in python(older + VERSION, install)


def test_a_damaged_library_is_not_run(install):
    for path in install.rglob("kernels-*.so"):
        path.write_bytes(b"not a library")
    assert "does not load" in python(VERSION, install)


@pytest.mark.parametrize("dtype", [*"efd", *"bhilq", *"BHILQ", "?", ">f8", ">i4"])
@pytest.mark.parametrize("order", "CF")
def test_every_dtype_has_a_variant(dtype, order, monkeypatch):
    """The fixture that watches the compiler fails a test in which a kernel falls back."""
    monkeypatch.setattr(inputs, "_CONVERTED_VALUES", 0)
    rng = np.random.default_rng(0)
    exact = rng.integers(0, 2 if dtype == "?" else 100, (3000, 20)).astype(float)
    X, y = exact.astype(dtype, order=order), rng.poisson(np.exp(exact[:, 0] / exact.max()))
    models = fastreg.Ridge(), fastreg.Lasso(0.01), fastreg.PoissonRegressor(), fastreg.SGDRegressor(random_state=0)
    for model in models:
        assert_allclose(model.fit(X, y).predict(X), model.fit(exact, y).predict(exact), rtol=1e-4)


@pytest.mark.parametrize("dtype", "HIL")
def test_unsigned_values_past_the_signed_range_keep_their_size(dtype, monkeypatch):
    monkeypatch.setattr(inputs, "_CONVERTED_VALUES", 0)
    X = np.array([[0], [np.iinfo(dtype).max // 2], [np.iinfo(dtype).max]], dtype=dtype)
    assert_allclose(fastreg.LinearRegression().fit(X, 2 * X[:, 0].astype(float)).coef_, [2.0])


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_long_indices_have_a_variant(form, monkeypatch):
    monkeypatch.setattr(inputs, "_CONVERTED_VALUES", 0)
    short = form(sparse.random(400, 900, density=0.02, random_state=0))
    long = form((short.data, short.indices.astype(np.int64), short.indptr.astype(np.int64)), shape=short.shape)
    y = short @ np.ones(900) > 9
    classifiers = fastreg.LogisticRegression(), fastreg.LinearSVC(), fastreg.SGDClassifier(random_state=0)
    for model in fastreg.Ridge(), fastreg.Lasso(1e-3), fastreg.LogisticRegression(l1_ratio=1.0), *classifiers:
        assert_allclose(model.fit(long, y).coef_, model.fit(short, y).coef_, atol=1e-9)


def test_a_kernel_checks_the_kinds_of_its_arguments_before_it_runs():
    calls = []
    checked = library.bind(fastreg.kernels.jit.KERNELS[solve_factored], lambda *args: calls.append(args))
    lower, frozen = 2 * np.eye(2), np.ones((1, 2))
    frozen.flags.writeable = False
    wrong = [frozen, np.ones((1, 4))[:, ::2], np.ones((1, 2), np.float32), np.ones((1, 2), ">f8"), np.ones(2), [[1.0]]]
    for rows in wrong:
        checked(lower, rows)
        assert np.all(np.asarray(rows) == 1)
    checked(lower)
    assert len(calls) == len(wrong) + 1
    checked(lower, rows := np.ones((1, 2)))
    assert rows.tolist() == [[0.25, 0.25]]


@pytest.mark.parametrize(
    ("model", "target"),
    [
        ("LinearRegression", "y"),
        ("LassoCV", "y"),
        ("LogisticRegression", "np.digitize(y, [-1, 1])"),
        ("PoissonRegressor", "rng.poisson(np.exp(y / 4))"),
        ("SGDClassifier", "y > 0"),
    ],
)
def test_a_plain_fit_imports_only_what_it_needs(model, target):
    loaded = python(f"""
import sys, numpy as np, fastreg
rng = np.random.default_rng(0)
X = rng.standard_normal((5000, 30))
y = X[:, 0] + rng.standard_normal(5000)
fastreg.{model}().fit(X, {target}).predict(X)
print(*sys.modules)
""").split()
    others = ("numba", "llvmlite", "scipy", "joblib", "matplotlib", "pandas", "duckdb", "pyarrow")
    own = ("fastreg.plot", "fastreg.saving", "fastreg.sources.tables", "fastreg.sources.formula")
    assert [name for name in loaded if name.startswith(others + own)] == []
    assert fastreg.TableModel.__module__ not in loaded
    assert fastreg.LinearSVC.__module__ not in loaded


def test_a_blas_that_is_loaded_within_a_limit_is_held_and_released():
    counts = python("""
import numpy
from threadpoolctl import threadpool_info
from fastreg.runtime.deferred import scipy
from fastreg.runtime.threads import serial_blas
before = threadpool_info()[0]["num_threads"]
with serial_blas():
    scipy.linalg
    print({each["num_threads"] for each in threadpool_info()})
print({each["num_threads"] for each in threadpool_info()} == {before})
""")
    assert counts.split() == ["{1}", "True"]

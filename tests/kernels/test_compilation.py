"""The fallback: kernels that Numba compiles on first use, and their cache."""

import math
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastreg.kernels.library import processor_features
from tests.reference import ROOT, python

SUMS = """
import numpy as np, fastreg
from fastreg.kernels.simd import LANES
rng = np.random.default_rng(0)
for d in 1, 3, 8, 13, 41:
    for order in "CF":
        X, y, w = np.array(rng.random((1101, d)), order=order), rng.random(1101), rng.random(1101)
        expected = np.cov(X, y, rowvar=False, aweights=w, bias=True) * w.sum()
        np.testing.assert_allclose(fastreg.Moments.from_arrays(X, y, w).cross_products, expected, atol=1e-11)
        found = fastreg.LinearRegression(fit_intercept=False, n_jobs=1).fit(X, y).coef_
        np.testing.assert_allclose(found, np.linalg.lstsq(X, y, rcond=None)[0], atol=1e-12)
print(LANES)
"""
PREDICT = """
import numpy as np
from fastreg.design.dense import Dense
from fastreg.kernels import compiler
value = Dense(np.ones((1, 3))).scores(np.ones((1, 3)), np.zeros(1), None, 1)[0][0, 0]
print(value, len(compiler.compiled_here), len(compiler.uncached))
"""


@pytest.fixture(autouse=True)
def _without_the_library(monkeypatch):
    monkeypatch.setenv("FASTREG_KERNELS", "jit")


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64") or "+avx2" not in processor_features(), reason="needs AVX2"
)
@pytest.mark.parametrize(("name", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", "4"), ("generic", "", "2")])
@pytest.mark.slow
def test_other_processors(name, features, lanes, tmp_path):
    assert python(SUMS, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(tmp_path)) == lanes


@pytest.fixture
def install(tmp_path):
    shutil.copytree(ROOT / "fastreg", tmp_path / "fastreg", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@pytest.mark.slow
def test_processes_share_an_empty_cache_and_an_edited_callee_is_noticed(install):
    def run(_=None):
        return python(PREDICT, install, NUMBA_CACHE_DIR=str(install / "cache"))

    with ThreadPoolExecutor(3) as pool:
        assert [line.split()[0] for line in pool.map(run, range(3))] == ["3.0"] * 3
    assert run() == "3.0 0 0"
    callee = install / "fastreg/kernels/by_rows.py"
    callee.write_text(callee.read_text().replace("total(sums[0]) + intercept", "2 * total(sums[0]) + intercept"))
    assert run() == "6.0 1 0"


@pytest.mark.slow
def test_no_writable_cache(install):
    blocked = install / "fastreg/kernels/__pycache__"
    blocked.touch()  # a file where each folder should be, which stops even a privileged user
    assert (
        python(PREDICT, install, **dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked / "x")))
        == "3.0 1 1"
    )


@pytest.mark.slow
def test_a_damaged_cache_is_mended_and_a_read_only_one_is_used(install):
    def run(before=""):
        return python(before + PREDICT, install, NUMBA_CACHE_DIR=str(install / "cache"))

    run()
    for suffix in "nbc", "nbi":
        for path in install.rglob(f"*.{suffix}"):
            path.write_bytes(path.read_bytes()[:40])
        assert (run(), run()) == ("3.0 1 0", "3.0 0 0")
    assert run("import tempfile; tempfile.TemporaryFile = lambda **_: open('/', 'w')") == "3.0 0 0"


@pytest.mark.parametrize(
    "fault",
    [
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))",
        "import numba.core.caching as caching; del caching.FunctionCache._impl_class",
    ],
    ids=["a full disk", "a Numba without its private cache"],
)
def test_a_fault_costs_only_the_cache(fault, install):
    # On a full disk, Python would leave its own bytecode cut short, and so break the environment for other tests.
    environment = {"NUMBA_CACHE_DIR": str(install / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    assert python(fault + PREDICT, install, **environment) == "3.0 1 1"


def test_disabled_compilation_is_named():
    with pytest.raises(AssertionError, match="Unset NUMBA_DISABLE_JIT"):
        python(PREDICT, NUMBA_DISABLE_JIT="1")


def test_a_loss_is_called_by_its_address_when_compiled_and_when_cached(tmp_path):
    code = """
import numpy as np
from fastreg.problem.losses.logistic import Logistic
print(Logistic().terms(np.ones(1), np.zeros((1, 1)))[0].item())
"""
    for _ in range(2):
        assert float(python(code, NUMBA_CACHE_DIR=str(tmp_path))) == pytest.approx(math.log(2), rel=1e-15)


@pytest.mark.parametrize(("terminal", "lines"), [(True, 1), (False, 0)])
def test_compiling_is_announced_once_and_only_on_a_terminal(terminal, lines, tmp_path):
    code = f"""
import io, sys
import numpy as np
from fastreg.kernels.cholesky import solve_factored
from fastreg.kernels.normal_equations import equilibrate
sys.stderr = io.StringIO()
sys.stderr.isatty = lambda: {terminal}
equilibrate(np.eye(1), np.zeros(1), np.empty(1), np.empty((1, 1)))
solve_factored(np.eye(1), np.ones((1, 1)))
print(sys.stderr.getvalue().count("compiling"))
"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == str(lines)


@pytest.mark.slow
def test_after_warmup_ordinary_fits_compile_nothing(tmp_path):
    python("from fastreg.cli import main; raise SystemExit(main(['warmup']))", NUMBA_CACHE_DIR=str(tmp_path))
    code = (
        SUMS
        + """
fastreg.LogisticRegression(l1_ratio=1.0).fit(X.astype(np.float32), y > 0.5)
print(len(fastreg.kernels.compiler.compiled_here))
"""
    )
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).split()[-1] == "0"

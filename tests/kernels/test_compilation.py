import platform
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastreg.kernels.jit import CPU_FEATURES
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
        found = fastreg.LinearRegression(fit_intercept=False).fit(X, y).coef_
        np.testing.assert_allclose(found, np.linalg.lstsq(X, y, rcond=None)[0], atol=1e-12)
print(LANES)
"""
PREDICT = """
import numpy as np
from fastreg.core.scores import scores
from fastreg.kernels import jit
value = scores(np.ones((1, 3)), np.ones((1, 3)), np.zeros(1))[0, 0]
print(value, sum(len(one.stats.cache_misses) for one in jit._dispatchers.values()), len(jit.uncached))
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64") or "+avx2" not in CPU_FEATURES, reason="needs AVX2")
@pytest.mark.parametrize(("name", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", "4"), ("generic", "", "2")])
def test_other_processors(name, features, lanes, tmp_path):
    assert python(SUMS, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=str(tmp_path)) == lanes


@pytest.fixture
def install(tmp_path):
    shutil.copytree(ROOT / "fastreg", tmp_path / "fastreg", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_processes_share_an_empty_cache_and_an_edited_callee_is_noticed(install):
    def run(_=None):
        return python(PREDICT, install, NUMBA_CACHE_DIR=str(install / "cache"))

    with ThreadPoolExecutor(3) as pool:
        assert [line.split()[0] for line in pool.map(run, range(3))] == ["3.0"] * 3
    assert run() == "3.0 0 0"
    callee = install / "fastreg/kernels/gradient.py"
    callee.write_text(callee.read_text().replace("total(a) + intercept", "2 * total(a) + intercept"))
    assert run() == "6.0 1 0"


def test_no_writable_cache(install):
    blocked = install / "fastreg/kernels/__pycache__"
    blocked.touch()  # a file where each folder should be, which stops even a privileged user
    assert (
        python(PREDICT, install, **dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked / "x")))
        == "3.0 1 1"
    )

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import fastreg
from fastreg.runtime import machine, threads
from fastreg.runtime.machine import available_cores
from fastreg.runtime.threads import parallel_map, thread_count
from tests.reference import problem, python


def fit_all(_=None):
    X, y = problem(30_000, 40)
    regressors = fastreg.LinearRegression(), fastreg.Lasso(0.01), fastreg.SGDRegressor()
    return [model.fit(X, y).coef_ for model in regressors] + [fastreg.LogisticRegression().fit(X, y > 2).coef_[0]]


def in_threads():
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(fit_all, range(6)))


def after_fork():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map_async(fit_all, range(2)).get(120)


def under_joblib():
    return joblib.Parallel(2)(joblib.delayed(fit_all)() for _ in range(2))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("run", [in_threads, after_fork, under_joblib])
def test_same_results_and_no_setting_left_changed(run):
    expected, settings = fit_all(), threadpool_info()
    for found in run():
        assert_array_equal(found, expected)
    assert threadpool_info() == settings


def test_thread_variables_are_obeyed_and_nested_work_is_serial(monkeypatch):
    assert parallel_map(lambda _: thread_count(-1), range(4), -1) == [1] * 4
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(-1)) == (1, available_cores())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity on this system")
def test_affinity_is_obeyed():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); from fastreg.runtime.threads import *; "
        "print(thread_count(8))"
    )
    assert python(code) == "1"


def test_a_fit_imports_no_optional_library():
    code = (
        "import sys, fastreg; fastreg.Lasso().fit([[0], [1]], [0, 1]); "
        "print({'sklearn', 'pandas', 'dask', 'duckdb', 'matplotlib'} & set(sys.modules))"
    )
    assert python(code) == "set()"


def test_blas_is_handed_back_after_overlapping_fits_and_the_main_threads_end():
    code = """
import threading, fastreg
from threadpoolctl import threadpool_info, threadpool_limits
from fastreg.runtime.threads import serial_blas
counts = lambda: [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"]
X, y = fastreg.datasets.make_regression(100_000, 30)
fastreg.Ridge().fit(X, y)
before, inside, left = counts(), threading.Event(), threading.Event()
def outlive():
    with serial_blas():
        inside.set(), left.wait()
    with threadpool_limits(1):
        print(set(counts()))
    threading.main_thread().join()
    print(fastreg.Ridge(n_jobs=2).fit(X, y).result_.converged, counts() == before)
with serial_blas():
    threading.Thread(target=outlive).start(), inside.wait()
left.set()
"""
    assert python(code).split() == ["{1}", "True", "True"]


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_containers_limits_are_obeyed(name, tmp_path, monkeypatch):
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text("1048576\n")
    monkeypatch.setattr(machine, "Path", lambda _, part: tmp_path / part)
    assert machine.memory_bytes.__wrapped__() == 1 << 20


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, float("inf")),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, float("inf")),
    ],
)
def test_a_containers_share_of_the_cores_is_obeyed(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "Path", lambda _, part: tmp_path / part)
    assert machine._cpu_quota.__wrapped__() == cores


@pytest.mark.parametrize(
    "model",
    [
        "Lasso(1e-7, tol=0, max_iter=10**9)",
        "SGDRegressor(tol=None, max_iter=10**9)",
        "ElasticNetCV(eps=1e-7, tol=0, max_iter=10**9, n_jobs=2)",
    ],
)
def test_ctrl_c_stops_an_endless_fit(model):
    code = f"""
import fastreg
X, y = fastreg.datasets.make_regression(300, 2000, correlation=0.99)
model = fastreg.{model}
fastreg.{model}.set_params(max_iter=1).fit(X, y)
try:
    print("ready", flush=True)
    while True:
        model.fit(X, y)
except KeyboardInterrupt:
    print("stopped")
"""
    with subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", code],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "stopped\n"
        finally:
            child.kill()


def test_a_task_left_in_the_pools_queue_keeps_no_data_alive(monkeypatch):
    pool, release = ThreadPoolExecutor(1), threading.Event()
    monkeypatch.setattr(threads._shared, "pool", pool)
    monkeypatch.setattr(threads, "thread_count", lambda n_jobs: 2)
    pool.submit(release.wait)
    try:
        X = np.arange(3.0)
        alive = weakref.ref(X)
        assert parallel_map(X.item, range(3), 2) == [0, 1, 2]
        del X
        assert alive() is None
    finally:
        release.set()

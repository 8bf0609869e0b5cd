import json
import re
import time

import pytest

from fastreg import tradeoff
from fastreg.complexity import races, report
from fastreg.complexity.analysis import THEORY, analyse
from fastreg.complexity.effort import Effort
from fastreg.solvers.smooth.first_order import Judge

TINY = Effort(
    "tiny", 0.0, 2, 3, 300, (4, 8, 16), (8, 16, 32), (200, 400, 800), 1300, (4, 16, 64), (200, 400), (4, 16), (30,), 1e5
)


pytestmark = pytest.mark.xdist_group("report")  # so that it is measured once


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "QUICK", TINY)
        tradeoff(folder := tmp_path_factory.mktemp("report"), quick=True)
    return folder


@pytest.fixture
def raw(folder):
    return json.loads((folder / "report.json").read_text())


def test_the_page_stands_alone_and_redraws_from_its_json(folder, tmp_path):
    page = (folder / "report.html").read_text()
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 6
    assert len(list(folder.glob("*.png"))) == 6
    tradeoff(tmp_path, from_json=folder / "report.json")
    assert (tmp_path / "report.html").read_text() == page


def test_only_accurate_runs_are_timed(raw):
    runs = [
        (run, raw["accuracies"][cell["accuracy"]])
        for cell in raw["map"] + raw["sweep"]
        for run in cell["solvers"].values()
        if run["error"] is not None
    ]
    assert all(bool(run["seconds"]) == (run["error"] <= accuracy) for run, accuracy in runs)
    assert {bool(run["seconds"]) for run, _ in runs} == {True, False}


def test_conclusions_follow_from_the_timings(raw):
    for row in raw["stages"]:
        key = f"{row['stage']}_{row['axis']}"
        row["seconds"] = [1e-9 * row[row["axis"]] ** (THEORY[key] - 0.5 * (key == "gram_D"))]
    for cell in raw["sweep"] + raw["map"]:
        for solver, run in cell["solvers"].items():
            run["seconds"] = {"cholesky": [cell["D"] ** 2], "lbfgs": [32 * cell["D"]], "auto": [20 * cell["D"]]}.get(
                solver, []
            )
    found = analyse(raw)
    assert found["exponents"] == pytest.approx({**THEORY, "gram_D": 1.5})
    assert "X'X in D (1.50 for 2)" in found["conclusions"]["stages"]
    assert (found["crossover_D"], found["auto_worst_regret"]) == ({"loose": 32, "tight": 32}, 5)


def test_text_in_the_json_stays_text(raw, tmp_path):
    raw["hardware"]["processor"] = "<b>chip</b>"
    (tmp_path / "in.json").write_text(json.dumps(raw))
    tradeoff(tmp_path, from_json=tmp_path / "in.json")
    assert "&lt;b&gt;chip" in (tmp_path / "report.html").read_text()


@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
def test_a_trace_starts_at_once_however_long_its_certificate_takes(monkeypatch):
    clock, check = [0.0], Judge.check

    def slow_check(*args, **options):
        clock[0] += 1e6
        return check(*args, **options)

    def tick():
        clock[0] += 1
        return clock[0]

    monkeypatch.setattr(time, "perf_counter", tick)
    monkeypatch.setattr(Judge, "check", slow_check)
    assert races.measure_traces(TINY)["solvers"]["lbfgs"]["seconds"][0] < 1e6 <= clock[0]

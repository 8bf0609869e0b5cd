"""What earlier releases wrote still opens, whole."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg.runtime.estimator import Estimator
from fastreg.runtime.pickling import LOADED
from fastreg.saving import moved
from tests.reference import python
from tests.saving.released import answers, table

# Written by the release that introduced each format version. Never regenerate them.
FOLDERS = sorted((Path(__file__).parent / "saved").glob("v*/released"))
FILES = [path for folder in FOLDERS for path in sorted(folder.iterdir()) if path.stem != "expected"]


def test_there_are_fixtures():
    assert len(FILES) > 50


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.parent.name}-{path.name}")
def test_it_answers_as_it_did(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    opened = fr.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    if isinstance(expected, str):
        assert repr(opened) == expected
        return
    found = answers(path.stem, opened)
    assert found.keys() == expected.keys()
    if path.stem.startswith("sgd") and path.parent.parent.name in ("v1", "v2"):
        del expected["continued"]  # their steps were another learner's; see the next test
    for key, values in expected.items():
        if isinstance(values, str) or (key == "predict" and hasattr(opened, "classes_")):
            assert found[key] == values
        else:
            assert_allclose(found[key], values, rtol=1e-9, atol=1e-12, err_msg=key)


@pytest.mark.parametrize(
    "path", [path for path in FILES if path.stem.startswith("sgd")], ids=lambda path: "-".join(path.parts[-3:])
)
def test_sgd_goes_on_from_where_it_was(path):
    opened = fr.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    X, before, seen = table(12, start=100)[0], opened.coef_.copy(), opened.t_
    opened.partial_fit(X[:1], opened.predict(X[:1]))
    assert opened.t_ == seen + 1
    assert 0 < np.abs(opened.coef_ - before).max() < 0.1 * np.abs(before).max()
    assert_allclose(pickle.loads(pickle.dumps(opened)).coef_, opened.coef_, rtol=0)


@pytest.mark.parametrize("path", [path for path in FILES if path.suffix == ".pickle"], ids=str)
def test_a_new_pickle_names_no_module(path):
    named = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    opened = pickle.loads(path.read_bytes())
    again = Noting(io.BytesIO(pickle.dumps(opened))).load()
    assert {module for module, _ in named if module.startswith("fastreg")} == {"fastreg"}
    assert type(again) is type(opened) and repr(again) == repr(opened)


def test_a_new_process_finds_every_class_by_its_name():
    for name in [*moved.CLASSES, *fr.__all__]:
        moved.class_named(name)
    unlisted = [name for name in LOADED if name not in (*moved.CLASSES, *fr.__all__)]
    assert all(issubclass(LOADED[name], Estimator) for name in unlisted)  # base classes, which have no instances
    assert all(moved.class_named(name) is LOADED[name] for name in LOADED if name not in unlisted)
    text = pickle.dumps(fr.fit_by(fr.GLM("poisson"), [[0], [1], [2], [3]], [1, 2, 2, 5], by=[0, 0, 0, 0]))
    python(f"import pickle; assert pickle.loads({text!r}).models[0].stderr_ > 0")

import re
import tomllib

import pytest

import fastreg
from docs.figures import run_examples
from tests.reference import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, figures = page.read_text(encoding="utf-8"), list(run_examples(page))
    assert len(figures) == text.count(f"images/{page.stem}-")
    printed = capsys.readouterr().out
    for shown in re.findall(r"^```\n\n```text\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        assert shown in printed
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []


def test_the_reference_names_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in fastreg.__all__ if f"`{name}" not in reference or not hasattr(fastreg, name)] == []
    documented = re.findall(r"^::: \S*\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(fastreg.__all__)


def test_each_known_difference_from_scikit_learn_has_its_reason():
    reasons = tomllib.loads((ROOT / "tests/sklearn_differences.toml").read_text())
    page = (ROOT / "docs/migrating.md").read_text(encoding="utf-8")
    assert reasons and [reason for reason in reasons if f"| {reason} |" not in page] == []

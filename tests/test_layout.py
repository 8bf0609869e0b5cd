"""The shape of the code that the architecture page promises."""

import ast
from pathlib import Path

import fastreg

PACKAGE = Path(fastreg.__file__).parent


def test_no_class_has_a_long_method_order():
    classes = [each for name in fastreg.__all__ if isinstance(each := getattr(fastreg, name), type)]
    assert max(len(cls.__mro__) for cls in classes) <= 7


def test_the_command_line_reads_no_private_attribute():
    nodes = [node for path in (PACKAGE / "cli").glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    assert "predict_batches" in attributes
    assert not [name for name in attributes if name.startswith("_") and not name.endswith("__")]

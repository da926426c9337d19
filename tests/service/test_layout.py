"""The conventions that the import rules cannot hold."""

import ast
from collections import Counter
from importlib.resources import files

PLATFORM = files("rimscreen")
ROUTE_FILES = ("api", "pages")


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, kind)]


def test_nothing_in_the_web_package_imports_from_a_route_file():
    for path in PLATFORM.glob("web/**/*.py"):
        for node in nodes(path, ast.ImportFrom):
            if node.module.startswith("rimscreen.web"):
                names = [node.module, *(one.name for one in node.names)]
                assert not any(one.endswith(ROUTE_FILES) for one in names), path


def test_no_route_that_only_takes_a_form_answers_with_a_page():
    """Reload would send the form again, and Back could not return to it."""
    for path in PLATFORM.glob("web/**/*pages.py"):
        for route in map(ast.unparse, nodes(path, ast.FunctionDef)):
            assert not ("@blueprint.post(" in route and "render_template(" in route), route


def test_no_two_classes_share_a_name():
    names = Counter(node.name for path in PLATFORM.glob("**/*.py") for node in nodes(path, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []

"""The documentation's examples run, and the tests and files that it cites exist."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def find_matches(pattern, path):
    return re.findall(pattern, path.read_text(encoding="utf-8"), re.DOTALL)


def test_examples_run(page, cli, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    namespace = {}
    for language, code in find_matches(r"```(python|py)\n(.*?)```", page):
        namespace = namespace if language == "py" else {}  # A "py" block continues the last one.
        exec(compile(code, page.name, "exec"), namespace)
    pyplot.close("all")
    # The commands may read files that the Python examples wrote.
    for script in find_matches(r"```sh\n(.*?)```", page):
        for command in re.findall(r"^pithset (.*)", script, re.MULTILINE):
            assert cli.run_command(command) == 0, cli.stderr


def test_cited_tests_exist(page):
    paths = (ROOT / "tests").rglob("test_*.py")
    test_names = {name for path in paths for name in find_matches(r"def (test_\w+)\(", path)}
    assert set(find_matches(r"`(test_\w+)`", page)) - test_names == set()


def test_relative_links_exist(page):
    targets = find_matches(r"\]\(([\w./-]+)", page)
    assert [target for target in targets if not (page.parent / target).exists()] == []

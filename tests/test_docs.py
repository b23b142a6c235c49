"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from harness import EXAMPLES, command, train

from benchmarks import supports
from benchmarks.page import section

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = ("README.md", "methods.md")


def blocks(page):
    return re.findall(r"^```(sh|python|yaml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[] if page.name in QUICK else pytest.mark.full)
        for page in PAGES
        if "sparring" in str(blocks(page))
    ],
)
def test_the_examples_run(page):
    scope = {}
    Path("examples").symlink_to(EXAMPLES)
    for language, code in blocks(page):
        if language == "python":
            exec(code, scope)
        elif language == "yaml":
            Path("example.yaml").write_text(code)
            assert train("example.yaml").summary["steps"]
        for line in code.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line.partition(" # ")[0])
            if program.endswith("sparring"):
                result = command(*words)
                assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_table_of_learners_is_what_they_declare():
    assert section("learners.md", "supports")[1] == supports.table() + "\n", "python -m benchmarks.supports"

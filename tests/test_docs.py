"""The manual's Python blocks run, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest
from cases import EXAMPLES
from matplotlib import pyplot

REPOSITORY = EXAMPLES.parent
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    """Runs a page's blocks in order; one that starts with `# NAME.py` is saved as that file."""
    shutil.copytree(EXAMPLES, tmp_path / "yaml_examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(page):
        names = {"__name__": "__main__"}
        for block in python_blocks(page):
            if module := re.match(r"# (\w+\.py)\n", block):
                Path(module[1]).write_text(block)
            else:
                exec(compile(block, page.name, "exec"), names)
        return names

    yield run
    pyplot.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if python_blocks(page) and page.stem != "tutorial"],
    ids=lambda page: page.stem,
)
def test_a_page_runs(page, run_page):
    assert set(run_page(page)) > {"__name__", "__builtins__"}


def test_the_tutorial_recovers_its_truth(run_page):
    names = run_page(REPOSITORY / "docs" / "tutorial.md")
    assert names["sampler"].converged
    assert Path("triangle.png").stat().st_size > 10_000
    for name, value in names["truth"].items():
        assert abs(names["samples"].mean(name) - value) < 3.1 * names["samples"].std(name)
    assert names["samples"].std("S8") < 0.03


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []

"""The manual's Python blocks run, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import cobaya
import pytest
from cases import EXAMPLES
from matplotlib import pyplot

import cobaya_clusters
from cobaya_clusters.chains import load_chain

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
    [page for page in PAGES if python_blocks(page) and page.stem != "guide_fit"],
    ids=lambda page: page.stem,
)
def test_a_page_runs(page, run_page):
    assert set(run_page(page)) > {"__name__", "__builtins__"}


def test_the_first_guide_recovers_its_truth(run_page):
    run_page(REPOSITORY / "docs" / "guide_fit.md")
    samples = load_chain("chains/survey")
    assert Path("survey_triangle.png").stat().st_size > 10_000
    for name, value in {"sigma8": 0.8, "omch2": 0.12, "richness_A": 3.3}.items():
        assert abs(samples.mean(name) - value) < 3.1 * samples.std(name)
    assert samples.std("S8") < 0.03


def test_a_users_probe_works_in_every_tool(run_page):
    names = run_page(REPOSITORY / "docs" / "guide_model.md")
    probe = {"model": "my_probes.Dispersion", "data": "m_dispersion.csv"}
    names["survey"] |= {"selection": "lognormal", "probes": {"dispersion": probe}}
    free = {"sigma_15": {"prior": {"min": 800, "max": 1200}, "proposal": 10}}
    info = names["info"] | {"params": names["cosmology"] | names["relation"] | free}
    cobaya.run(info | {"sampler": {"mcmc": {"max_samples": 300, "seed": 1}}, "output": "c"})
    samples = load_chain("c")
    assert abs(samples.mean("sigma_15") - 1000) < 3.5 * samples.std("sigma_15") < 100
    assert "dispersion" in cobaya_clusters.plot("c", draws=10).figures
    assert cobaya_clusters.validate(info, mocks=20, workers=1).passed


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
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == ["index.md"]

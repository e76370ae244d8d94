import re
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parent.parent / "docs" / "tutorial.md"


@pytest.mark.slow
def test_the_tutorial_recovers_its_truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(block, names)
    assert names["sampler"].converged
    assert (tmp_path / "triangle.png").stat().st_size > 10_000
    for name, value in names["truth"].items():
        assert abs(names["samples"].mean(name) - value) < 3.1 * names["samples"].std(name)
    assert names["samples"].std("S8") < 0.03

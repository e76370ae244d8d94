"""Each command works on each example, or refuses it with a message; none ends in a traceback."""

import json

import pytest
from cases import EXAMPLES, example_input
from cobaya.yaml import yaml_dump_file

from cobaya_clusters.cli import main

NAMES = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))
SLOW = {
    "predict --check": ["predict", "in.yaml", "--check"],
    "mock": ["mock", "in.yaml"],
    "noiseless": ["mock", "in.yaml", "--noiseless"],
    "plot": ["plot", "in.yaml", "--dpi", "30"],
    "blind": ["blind", "in.yaml"],
    "fisher": ["fisher", "in.yaml", "-o", "f"],
    "modes": ["modes", "in.yaml"],
    "bias": ["bias", "in.yaml", "in.yaml", "--linear"],
}
#: The commands that do not apply to an example, with words of their messages.
REFUSED = {
    (("noiseless",), ("follow_up", "spt_sz")): "has no catalogue",
    (("blind",), ("follow_up", "spt_sz")): "only binned data",
    (("blind",), ("lsst_forecast", "projection_forecast")): "nothing to blind",
    (("fisher", "modes", "bias"), ("spt_sz",)): "cannot include `candidates`",
}


def run(arguments, name, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    yaml_dump_file("in.yaml", example_input(name, request))
    return main([*arguments, "--json"]), *capsys.readouterr()


@pytest.mark.parametrize("name", NAMES)
def test_predict(name, request, tmp_path, monkeypatch, capsys):
    status, printed, errors = run(
        ["predict", "in.yaml"], name, request, tmp_path, monkeypatch, capsys
    )
    assert status == 0, errors
    assert json.loads(printed)["N_total"] > 10


@pytest.mark.slow
@pytest.mark.parametrize("command", SLOW)
@pytest.mark.parametrize("name", NAMES)
def test_the_other_commands(name, command, request, tmp_path, monkeypatch, capsys):
    status, printed, errors = run(SLOW[command], name, request, tmp_path, monkeypatch, capsys)
    cause = next(
        (text for (c, names), text in REFUSED.items() if command in c and name in names), None
    )
    if cause is None:
        assert status == 0 and json.loads(printed), errors
    else:
        assert status == 2 and cause in errors

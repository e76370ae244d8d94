"""The subcommands `predict`, `mock` and `examples`, and Cobaya's own tools."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import EXAMPLES, reference_case, reference_input
from cobaya.yaml import yaml_dump

import cobaya_clusters
from cobaya_clusters.cli import COMMANDS, main


def run(*arguments, cwd):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def test_predict_prints_only_json(tmp_path):
    (tmp_path / "in.yaml").write_text(yaml_dump(reference_case("lognormal_W1")["info"]))
    done = run("cobaya_clusters", "predict", "in.yaml", "--json", "--check", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert 0 < result["check"]["counts"] < 1e-3
    want = reference_case("lognormal_W1")["expected"]["counts"]["value"]
    np.testing.assert_allclose(result["counts"], want, rtol=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "There is no input file"),
        ("likelihood: [a\nparams: 1", "in.yaml"),
        ("just words", "in.yaml"),
        ("", "in.yaml"),
        ("likelihood: {one: }", "no cobaya_clusters.ClusterCounts"),
        ("likelihood: {cobaya_clusters.ClusterCount: }", "ClusterCount"),
        (yaml_dump(reference_input("lognormal_W1", area_deg2=-1)), "area_deg2"),
    ],
)
def test_a_mistake_is_a_short_message(tmp_path, capsys, text, cause):
    if text is not None:
        (tmp_path / "in.yaml").write_text(text)
    assert main(["predict", str(tmp_path / "in.yaml")]) == 2
    output, error = capsys.readouterr()
    assert not output
    assert cause in error
    assert len(error.splitlines()) <= 2


def test_examples_and_mock_do_not_overwrite(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["examples"]) == 0
    copied = {
        path.relative_to(tmp_path / "yaml_examples")
        for path in map(Path, capsys.readouterr().out.split())
    }
    assert copied == {path.relative_to(EXAMPLES) for path in EXAMPLES.rglob("*") if path.is_file()}
    assert main(["examples"]) == 2
    assert main(["mock", "yaml_examples/maxbcg_mock.yaml", "--set", "hod_lnM1=31"]) == 0
    assert "    counts: [[" in capsys.readouterr().out
    assert main(["mock", "yaml_examples/maxbcg_mock.yaml"]) == 2
    assert "--force" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_is_a_function(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([command, "--help"])
    assert stopped.value.code == 0
    assert "--json" in capsys.readouterr().out
    assert callable(getattr(cobaya_clusters, command))


@pytest.mark.parametrize(
    "name", ["ClusterCounts", "DESY1", "FastCAMB", "HaloMassFunction", "PlanckPrior"]
)
def test_cobaya_doc_and_bib(name, capsys):
    from cobaya.bib import bib_script
    from cobaya.doc import doc_script

    doc_script([f"cobaya_clusters.{name}"])
    assert "speed" in capsys.readouterr().out
    bib_script([f"cobaya_clusters.{name}"])
    assert "@" in capsys.readouterr().out

"""`plot`: the numbers that its figures show, and the files that it writes."""

import json

import numpy as np
import pytest
from cases import COUNTS, EXAMPLES, reference_input
from cobaya import run
from forecast_cases import flat, survey
from matplotlib import pyplot

from cobaya_clusters import InputError, fisher, mock, plot, predict
from cobaya_clusters.chains import load_chain
from cobaya_clusters.cli import main
from cobaya_clusters.selection.signal import purity


@pytest.fixture(scope="module")
def info():
    """With a cut in the slope, and a derived parameter that falls as the slope rises."""
    params = {
        "richness_B": flat(0.8, 0.004),
        "inverse": {"derived": "lambda richness_B: 1 / richness_B"},
    }
    info = survey(params)
    info["likelihood"][COUNTS]["counts"] = mock(info, seed=1).counts.tolist()
    return info


@pytest.fixture(scope="module")
def chain(info, tmp_path_factory):
    prefix = str(tmp_path_factory.mktemp("chains") / "a$b_c")
    info["params"]["richness_A"]["proposal"] = 0.01
    run(info | {"sampler": {"mcmc": {"max_samples": 600, "seed": 1}}, "output": prefix})
    return prefix


def test_a_chain_gives_its_contours_and_its_data_with_residuals(info, chain):
    figures = plot(chain, draws=200, progress=False).figures
    assert list(figures) == ["triangle", "counts"] and not pyplot.get_fignums()
    legend = [text.get_text() for text in figures["triangle"].legends[0].texts]
    assert legend == [r"a\$b_c"]  # its starting values are not marked
    marked = plot(chain, figures=["triangle"], truth=True).figures["triangle"]
    assert marked.legends[0].texts[-1].get_text() == "reference value"

    samples = load_chain(chain)
    model = predict(info, {name: samples.mean(name) for name in ("richness_A", "richness_B")})
    data = np.array(info["likelihood"][COUNTS]["counts"])
    shown = [axes.containers[0].lines[0].get_ydata() for axes in figures["counts"].axes]
    assert np.array(shown[:2]).tolist() == data.tolist()
    residuals = (data - model.counts) / model.errors
    assert np.array(shown[2:], float) == pytest.approx(residuals, abs=0.15)


def test_a_derived_parameter_keeps_the_limits_of_the_prior(chain):
    samples = load_chain(chain)
    limits = samples.ranges.getLower("inverse"), samples.ranges.getUpper("inverse")
    assert limits == pytest.approx((1 / 0.804, 1 / 0.796), abs=3e-4)
    assert samples.ranges.getLower("chi2") is None


def test_a_true_value_far_from_the_posterior_stays_in_view(chain):
    made = plot(chain, figures=["triangle"], parameters=["richness_?"], truth={"richness_A": 3.6})
    panel = made.figures["triangle"].axes[0]
    assert panel.get_xlim()[0] < 3.3 and panel.get_xlim()[1] > 3.6
    assert [3.6, 3.6] in [list(line.get_xdata()) for line in panel.lines]


def test_fisher_ellipses_hold_68_and_95_percent():
    info = survey(
        {"sigma8": flat(0.8), "omch2": flat(0.12, 0.1), "omegam": None, "richness_A": 3.3}
    )
    forecast = fisher(info)
    axes = plot(forecast, figures=["omegam_sigma8"]).figures["omegam_sigma8"].axes[0]
    centre = [forecast.values["omegam"], 0.8]
    inverse = np.linalg.inv(forecast.covariance_of(["omegam", "sigma8"]))
    outlines = [path.to_polygons()[0] for path in axes.collections[0].get_paths()]
    offsets = [outline - centre for outline in outlines]
    chi2 = [np.vecdot(each @ inverse, each).mean() for each in offsets]
    assert 1 - np.exp(-np.array(chi2) / 2) == pytest.approx([0.95, 0.68], abs=0.01)


def test_an_input_gives_its_selection():
    info = reference_input("maxbcg_blend", data=False)
    values = info["params"]
    _, complete, pure, blended = plot(info).figures["selection"].axes
    assert complete.lines[0].get_ydata().max() == pytest.approx(values["completeness"], abs=0.01)
    shown, edges, _ = pure.patches[0].get_data()
    lowest, highest = (
        purity(n, values["purity_p0"], values["purity_p1"]) for n in (edges[:-1], edges[1:])
    )
    assert (lowest < shown).all() and (shown < highest).all()
    assert blended.patches[0].get_data().values == pytest.approx(predict(info).blended_fraction[0])


def test_the_command_writes_files_and_overwrites_none(chain, tmp_path, capsys):
    command = ["plot", chain, f"{chain}.1.txt", "-o", str(tmp_path / "x"), "--draws", "10"]
    assert main([*command, "--format", "pdf", "--json"]) == 0
    files = json.loads(capsys.readouterr().out)["files"]
    assert files == [str(tmp_path / f"x_{n}.pdf") for n in ("triangle", "counts_1", "counts_2")]
    assert (tmp_path / "x_triangle.pdf").read_bytes().startswith(b"%PDF")
    assert main([*command, "--format", "pdf", "--figures", "triangle"]) == 2
    assert "--force" in capsys.readouterr().err
    assert main(["plot", str(EXAMPLES / "sparse_survey.yaml"), "-o", str(tmp_path / "s.png")]) == 0
    assert (tmp_path / "s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": ["richnes_A"]}, "Did you mean 'richness_A'"),
        ({"truth": {"sigma8": 1}}, "sigma8"),
        ({"labels": ["a", "b"]}, "as many labels"),
        ({"figures": ["omegam_sigma8"]}, "no omegam_sigma8 figure"),
        ({"output": "x.png", "format": "pdf"}, "not a pdf file"),
        ({"sources": "absent"}, "Cannot read a chain"),
    ],
)
def test_bad_requests_name_the_cause(chain, options, message):
    with pytest.raises(InputError, match=message):
        plot(**{"sources": chain} | options)

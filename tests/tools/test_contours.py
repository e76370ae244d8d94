"""The labels and fills of triangles."""

from itertools import combinations

import numpy as np
import pytest
from forecast_cases import flat, survey
from getdist import MCSamples

from cobaya_clusters import fisher
from cobaya_clusters.tools.plots.contours import choose_parameters, contour_figure
from cobaya_clusters.tools.plots.style import drawable, save

LONG = r"\ln M_\mathrm{min}^\mathrm{central} / (10^{14} h^{-1} M_\odot)"


def chain(*labels):
    points = np.random.default_rng(0).normal([0.3, 0.8, 13, 1], 0.02, (2000, 4))
    names = ["omegam", "sigma8", "hod_a", "hod_b"]
    return MCSamples(samples=points, names=names, labels=["omegam", "sigma8", *labels])


def triangle(*sources):
    names = choose_parameters(sources, None)
    return contour_figure(sources, ["a"] * len(sources), names, {}, "", triangle=True)


def test_the_default_triangle_shows_s8_and_no_labels_overlap(tmp_path):
    samples = chain(LONG, LONG)
    figure = triangle(samples)
    save(figure, tmp_path / "t.png", dpi=figure.dpi)
    assert "S8" not in samples.index
    bottom = sorted((a for a in figure.axes if a.get_xlabel()), key=lambda a: a.bbox.x0)
    assert [a.get_xlabel() for a in bottom[:3]] == [r"$\Omega_\mathrm{m}$", r"$\sigma_8$", "$S_8$"]
    assert np.diff(bottom[2].get_xlim()) > 1.3 * np.diff(bottom[1].get_xlim())
    figure.draw_without_rendering()
    labels = [axis.label for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)]
    boxes = [label.get_window_extent() for label in labels if label.get_text()]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("latex", "drawn"),
    [
        (r"$\sigma_8$", r"$\sigma_8$"),
        (r"$\textrm{s}_8 \le 1$", r"$\mathrm{s}_8 \leq 1$"),
        (r"$\si{km}\ \myunit$", "km myunit"),
        ("$a_b_c$", "a_b_c"),
        ("${x$", "x"),
    ],
)
def test_any_latex_is_drawn(tmp_path, latex, drawn):
    assert drawable(latex) == drawn
    if latex != drawn:
        figure = triangle(chain(latex[1:-1], "b"))
        figure.suptitle(latex)
        save(figure, tmp_path / "t.png", dpi=20)
        assert drawn in [axes.get_xlabel() for axes in figure.axes]


def test_forecasts_are_filled_only_when_alone():
    forecast = fisher(survey({"richness_B": flat(0.8)}), progress=False)
    names = ["richness_A", "richness_B"]
    points = np.random.default_rng(0).normal([forecast.values[n] for n in names], 0.01, (999, 2))
    for others in [], [MCSamples(samples=points, names=names)]:
        figure = contour_figure(
            [forecast, *others], "ab"[: 1 + len(others)], names, {}, "", triangle=False
        )
        assert sum(each.filled for each in figure.axes[0].collections) == 1

"""The unbinned likelihood of signal-to-noise candidates, against direct integrals and mocks."""

import numpy as np
import pytest
from scipy.stats import norm

from cobaya_clusters.analysis import Analysis, Data
from cobaya_clusters.data.catalog import Catalog
from cobaya_clusters.errors import InputError
from cobaya_clusters.tools.mocks.survey import SurveyDrawer

AREA, DEPTH = np.array([300.0, 700.0]), np.array([1.5, 0.9])
VALUES = {"snr_A": 0.8, "snr_B": 1.5, "snr_C": 0.0, "snr_sigma": 0.25}
ROWS = {
    "z": [0.02, 0.31, 0.5, 0.95, 0.6],
    "richness": [5.1, 7.0, 30.0, 5.5, 12.0],
    "patch": [1, 2, 1, 2, 2],
    "error": [np.nan, 0.02, 0.0, 0.08, 0.003],
}
UNCONFIRMED = {"richness": [5.2, 6.0, 4.0], "z_limit": [0.6, 0.9, 0.5], "patch": [2, 1, 1]}


def analysis_of(rows=ROWS, statistic="poisson", settings=(), **options):
    columns = {name: np.array(column, float) for name, column in rows.items()}
    selection = {"patches": {"area": AREA, "depth": DEPTH}, "fitted": 3, "min_signal": 2}
    own = {"unconfirmed": UNCONFIRMED, "false_density": [0.01, 0.02], "false_slope": 4}
    defaults = {
        "area_deg2": AREA.sum(),
        "z_edges": [0, 0.4, 1],
        "richness_edges": [5, 8, np.inf],
        "selection": {"model": "signal_to_noise", **selection},
        "catalog": Catalog(columns["z"], columns["richness"], columns=columns),
        "statistic": statistic,
        "candidates": {"z_error_column": "error", **own, **dict(settings)},
    }
    return Analysis(defaults | options)


def direct_rate(halos, richness, z, patch):
    """dN / (d richness dz) at these redshifts, by the midpoint rule in mass and signal."""
    ln_mass, ln_signal = np.arange(30, 38, 0.02), np.log(2) + 0.002 * (np.arange(1600) + 0.5)
    mean = np.log(DEPTH[patch - 1]) + 0.8 + 1.5 * (ln_mass[:, None] - np.log(3e14))
    noise = norm.pdf(richness, np.sqrt(np.exp(2 * ln_signal) + 3))
    density = halos.dndlnM(z, np.exp(ln_mass)) @ norm.pdf(ln_signal, mean, 0.25) @ noise
    volume = halos.cosmology.volume_element(z) * AREA[patch - 1] * np.radians(1) ** 2
    return density * volume * 0.02 * 0.002


def test_the_likelihood_is_the_unbinned_one(planck_halos):
    rates, z = [], (np.arange(1000) + 0.5) / 1000
    for own_z, richness, patch, error in zip(*ROWS.values(), strict=True):
        if error > 0:
            rates.append(direct_rate(planck_halos, richness, z, patch) @ norm.pdf(z, own_z, error))
            rates[-1] /= len(z)
        else:
            rates.append(direct_rate(planck_halos, richness, np.array([own_z]), patch)[0])
    for richness, limit, patch in list(zip(*UNCONFIRMED.values(), strict=True))[:2]:
        false = 0.01 * patch * AREA[patch - 1] * 4 * np.exp(-4 * (richness - 5))
        rates.append(false + direct_rate(planck_halos, richness, z[z > limit], patch).sum() / 1000)
    analysis = analysis_of()
    expected, probe = analysis.predict(planck_halos, VALUES), analysis.catalog_probes["candidates"]
    found = probe.rates(analysis.data.catalog, planck_halos, expected.values)
    assert found == pytest.approx(rates, rel=1e-3)
    wanted = np.log(rates).sum() - expected.sums.counts.sum()
    assert analysis.score(analysis.data, expected) == pytest.approx(wanted, abs=3e-3)


def test_other_data_do_not_inherit_the_unconfirmed(planck_halos):
    with_them, without = analysis_of(), analysis_of(settings={"unconfirmed": None})
    other = Data(without.data.counts, catalog=without.data.catalog)
    own = with_them.logp(with_them.data, planck_halos, VALUES)
    assert with_them.logp(other, planck_halos, VALUES) == without.logp(other, planck_halos, VALUES)
    assert with_them.logp(with_them.data, planck_halos, VALUES) == own
    assert abs(own - without.logp(other, planck_halos, VALUES)) > 1


def test_a_mock_peaks_at_its_truth(planck_halos):
    analysis = analysis_of(area_deg2=30_000)
    drawer = SurveyDrawer(analysis.predict(planck_halos, VALUES))
    data = drawer.draw(np.random.default_rng(3)).data
    assert len(data.catalog.z) > 3000
    for name in ("snr_B", "snr_C"):  # the amplitude would also see sample variance
        steps = [{**VALUES, name: VALUES[name] + step} for step in (-0.02, 0, 0.02)]
        low, middle, high = (analysis.logp(data, planck_halos, values) for values in steps)
        assert abs(high - low) / 2 < 4 * np.sqrt(2 * middle - low - high)
    rates = [direct_rate(planck_halos, 6, np.linspace(0, 1, 50), patch).sum() for patch in (1, 2)]
    patch = data.catalog.columns["patch"][np.abs(data.catalog.richness - 6) < 0.5]
    assert (patch == 1).mean() == pytest.approx(rates[0] / sum(rates), abs=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"statistic": "unbinned"}, "unbins the counts itself"),
        ({"selection": "lognormal"}, "needs `selection: signal_to_noise`"),
        ({"photoz": "gaussian"}, "cannot be combined with `photoz`"),
        ({"exclude": [{"z": [0, 0.4]}]}, "lie in no bin"),
        ({"rows": ROWS | {"patch": [1, 2, 0, 1, 1]}}, "`patch` holds 0"),
        ({"rows": ROWS | {"error": [0, -99, 0, 0, 0]}}, "row 2 .* error -99"),
        ({"settings": {"false_slope": [1, 2, 3]}}, "each of the 2 patches"),
        ({"settings": {"unconfirmed": UNCONFIRMED | {"z_limit": [-1, 1, 1]}}}, "not a redshift"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        analysis_of(**change)

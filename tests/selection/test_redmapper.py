import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

from cobaya_clusters import InputError, UnphysicalError
from cobaya_clusters.selection.redmapper import RedMaPPer
from cobaya_clusters.selection.redmapper_table import read_projection_table

DES_TABLE = "cobaya_packages/data/des_y1_redmapper/prj_params_LSSmock_DESY1A_v1.1.txt"
EDGES = (20.0, 30.0, 45.0, 60.0, 200.0, np.inf)
Z = np.array([0.15, 0.33, 0.7])
VALUES = {
    "h": 0.7,
    "hod_log10Mmin_h": 11.2,
    "hod_log10M1_h": 12.45,
    "hod_alpha": 0.76,
    "hod_epsilon": -0.5,
    "hod_scatter": 0.21,
}


def invented_rows():
    return np.array(
        [
            [z, n, 3 / n, n - z, 1 + 0.5 * n**0.5, 0.4 / n**0.5, 0.9 - 0.8 / n]
            for z in (0.1, 0.4, 0.6)
            for n in (1, 3, 7, 15, 30, 60, 120)
        ]
    )


@pytest.fixture(scope="module", params=["invented", "des"])
def selection(request, tmp_path_factory):
    if request.param == "des":
        return RedMaPPer(str(request.getfixturevalue("shared_data") / DES_TABLE))
    path = tmp_path_factory.mktemp("table") / "table.txt"
    np.savetxt(path, invented_rows())
    return RedMaPPer(str(path))


def brute_force(selection, values, edges, ln_mass):
    """Sum over the Poisson number, and over a fine grid of the normal draw."""
    true = np.linspace(1, 350, 349 * 40 + 1)
    scatter = selection.table.at(Z[:, None], true)
    by_true = -np.diff([scatter.above(edge) for edge in edges], axis=0)
    m_min, m_1 = (10 ** values[f"hod_log10{name}_h"] / values["h"] for name in ("Mmin", "M1"))
    draws = np.linspace(-7, 7, 281)
    normal = np.exp(-(draws**2) / 2) / np.exp(-(draws**2) / 2).sum()
    result = np.zeros((len(edges) - 1, len(Z), len(ln_mass)))
    for (i, j), _ in np.ndenumerate(result[0]):
        if np.exp(ln_mass[j]) > m_min:
            m = ((np.exp(ln_mass[j]) - m_min) / (m_1 - m_min)) ** values["hod_alpha"]
            m *= ((1 + Z[i]) / 1.45) ** values["hod_epsilon"]
            n = np.arange(max(0, int(m - 7 * m**0.5)), m + 7 * m**0.5 + 25)
            richness = np.clip(1 + n[:, None] + values["hod_scatter"] * m * draws, 1, 350)
            nearest = np.rint((richness - 1) * 40).astype(int).ravel()
            weights = np.outer(stats.poisson.pmf(n, m), normal).ravel()
            result[:, i, j] = by_true[:, i] @ np.bincount(nearest, weights, len(true))
    return result


def halos(ln_mass):
    return np.exp(-0.9 * (ln_mass - 32) - np.exp(0.8 * (ln_mass - 33)))


def test_densities_are_the_published_ones(shared_data):
    folder = shared_data / "sdss_redmapper"
    table = read_projection_table(folder / "projection_params_sdss.txt")
    z, true, observed, density = np.loadtxt(folder / "test_lc_lt_t_SDSS.txt").T
    assert len(z) == 1000
    np.testing.assert_allclose(table.at(z, true).density(observed), density, rtol=0, atol=1e-8)


@pytest.mark.parametrize("true", [1.0, 8.3, 41.0, 300.0])
def test_tail_is_the_integral_of_the_density(selection, true):
    scatter = selection.table.at(np.array(0.27), np.array(true))
    for low, high in [(-400, 5), (5, 20), (20, 60), (60, 400)]:
        integral = quad(scatter.density, low, high, points=[min(high, max(low, true))])[0]
        assert scatter.above(low) - scatter.above(high) == pytest.approx(integral, abs=1e-7)
    assert scatter.above(-1000) == pytest.approx(1)


@pytest.mark.parametrize(
    ("edges", "changes"),
    [
        (EDGES, {}),
        (EDGES, {"hod_scatter": 0.0, "hod_alpha": 1.2, "hod_log10M1_h": 13.0}),
        (EDGES, {"hod_scatter": 0.49, "hod_alpha": 0.4, "hod_log10M1_h": 11.5, "hod_epsilon": 4}),
        ((5.0, 6.0, 10.0, 11.0, 20.0), {"hod_scatter": 0.11}),
    ],
)
def test_counts_on_the_advised_grid_match_a_brute_force_sum(selection, edges, changes):
    values = VALUES | changes
    fine = np.arange(np.log(10 ** values["hod_log10Mmin_h"] / 0.7) + 0.04, 38, 0.08)
    expected = brute_force(selection, values, edges, fine) @ halos(fine) * 0.08

    def counts(low, step):
        grid = np.arange(low, 38, step)
        return selection.probability(values, edges, Z, grid) @ halos(grid) * step

    np.testing.assert_allclose(counts(fine[0], 0.08), expected, rtol=1e-3)
    low, _, width, _ = selection.mass_range(values, edges, Z)
    np.testing.assert_allclose(counts(low, width), counts(25, 0.002), rtol=1e-3)


def test_draws_follow_the_probabilities(selection):
    rng, size = np.random.default_rng(1), 100_000
    ln_mass = np.log([5e13, 2.5e14, 1.25e15, 6.25e15])
    chance = selection.probability(VALUES, EDGES, Z, ln_mass)
    for (i, j), _ in np.ndenumerate(chance[0]):
        drawn = selection.draw(VALUES, np.full(size, Z[i]), np.full(size, ln_mass[j]), rng)
        for found, p in zip(np.histogram(drawn, EDGES)[0], chance[:, i, j], strict=True):
            assert stats.binomtest(found, size, p).pvalue > 0.01 / (2 * chance.size)


def test_halos_below_the_minimum_mass_are_not_seen(selection):
    ln_mass = np.log([1e10, 1.1e10])
    assert not selection.probability(VALUES, (0.0, 5.0), Z, ln_mass).any()
    assert np.isnan(selection.draw(VALUES, Z[:2], ln_mass, np.random.default_rng(0))).all()


@pytest.mark.parametrize(
    "changes", [{"hod_log10Mmin_h": 12.45}, {"hod_alpha": 0}, {"hod_scatter": -0.1}]
)
def test_undefined_values_are_unphysical(selection, changes):
    with pytest.raises(UnphysicalError):
        selection.mass_range(VALUES | changes, EDGES, Z)


def test_rows_and_named_columns_may_come_in_any_order(tmp_path):
    rows = invented_rows()
    header = "F_prj,f_msk,sigma,mu,tau,lambda_true,z"
    np.savetxt(tmp_path / "t.csv", rows[::-1, ::-1], delimiter=",", header=header, comments="")
    table = read_projection_table(tmp_path / "t.csv")
    np.testing.assert_array_equal(table.values.reshape(5, -1), rows[:, 2:].T)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows[1:], "each pair"),
        (lambda rows: rows[:, :6], "7 columns .* but it has 6"),
        (lambda rows: rows * [1, 1, 1, 1, 1, 1, 100], "f_prj must be between 0 and 1"),
    ],
)
def test_bad_tables_are_refused(tmp_path, spoil, message):
    np.savetxt(tmp_path / "t.txt", spoil(invented_rows()))
    with pytest.raises(InputError, match=message):
        RedMaPPer(str(tmp_path / "t.txt")).check_bins((20, 30), 0.2, 0.3)

import cobaya
import numpy as np
import pytest
from cases import COUNTS, reference_input
from cobaya.log import LoggedError
from data_cases import SURVEY, loglike, stored_model, write_binned
from scipy import stats
from scipy.linalg import block_diag

from cobaya_clusters import InputError, mock, predict
from cobaya_clusters.data.sacc_files import write_sacc

DATA = {"counts": [[1300, 520, 240], [2300, 880, 330]]}
MASSES = np.array([[14.2, 14.45, 14.8], [14.15, 14.4, 14.7]])
MASS_MATRIX = 0.03**2 * np.eye(6) + 0.02**2
COUNT_MATRIX = np.diag(np.ravel(DATA["counts"]))
PLAIN = {"units": "Msun", "data": MASSES.tolist()}


@pytest.fixture(scope="module")
def model_masses(planck_halos):
    return np.log10(predict(stored_model(planck_halos)).mean_mass).ravel()


def test_the_masses_add_a_gaussian(planck_halos, model_masses, tmp_path):
    def added(settings, **options):
        counts_only = loglike(planck_halos, **DATA, covariance=COUNT_MATRIX.tolist())
        options = {"covariance": COUNT_MATRIX.tolist()} | options
        return loglike(planck_halos, **DATA, mean_masses=PLAIN | settings, **options) - counts_only

    def normal(covariance, used=slice(None)):
        residual = (MASSES.ravel() - model_masses)[used]
        return pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(residual))

    assert added({"covariance": MASS_MATRIX.tolist()}) == normal(MASS_MATRIX)
    joint = block_diag(COUNT_MATRIX, MASS_MATRIX)
    assert added({}, covariance=joint.tolist()) == normal(MASS_MATRIX)
    assert added({"errors": 0.05}) == normal(0.05**2 * np.eye(6))
    errors = np.linspace(0.02, 0.07, 6)
    edges = SURVEY["z_edges"], SURVEY["richness_edges"]
    gap = np.where(MASSES == 14.2, np.nan, MASSES)
    file = write_binned(tmp_path / "m.csv", *edges, gap, error=errors)
    settings = {"data": str(file), "exclude": {"z": [0.2, 0.35], "richness": [20, 30]}}
    assert added(settings) == normal(np.diag(errors[1:] ** 2), slice(1, None))
    with pytest.raises(
        InputError, match=r"m\.csv: data row 1: nan, in the bin z 0\.2 to 0\.35, richness 20"
    ):
        added({"data": str(file)})


def test_units_calibration_and_cosmology(planck_halos, model_masses):
    cosmology, slopes = planck_halos.cosmology, np.linspace(-0.5, -0.3, 6)
    settings = {
        "units": "Msun/h",
        "calibration": True,
        "cosmology": {"Omega_m": {"slope": slopes.reshape(2, 3).tolist(), "pivot": 0.2}},
    }
    model = stored_model(planck_halos, {"mass_calibration": 0.8}, mean_masses=settings)
    expected = model_masses + np.log10(0.8 * 0.6736) - slopes * (cosmology.omega_m0 - 0.2)
    np.testing.assert_allclose(predict(model).observables["mean_masses"], expected, atol=1e-6)
    settings |= {"data": MASSES.tolist(), "errors": 0.1}
    assert loglike(planck_halos, {"mass_calibration": 0}, mean_masses=settings, **DATA) == -np.inf


@pytest.mark.parametrize("average", ["mass", "log_mass"])
def test_both_averages_are_those_of_drawn_halos(planck_halos, average):
    settings = {"units": "Msun", "average": average, "errors": 0.05}
    model = stored_model(planck_halos, mean_masses=settings, area_deg2=10_000)
    rows = mock(model, seed=5).catalog
    edges = SURVEY["z_edges"], SURVEY["richness_edges"]
    place = 3 * (np.digitize(rows["z"], edges[0]) - 1) + np.digitize(rows["richness"], edges[1]) - 1
    for i, expected in enumerate(predict(model).observables["mean_masses"]):
        mass = rows["true_mass"][place == i]
        sample, mean = (mass, 10**expected) if average == "mass" else (np.log10(mass), expected)
        assert stats.ttest_1samp(sample, mean).pvalue > 0.01 / 12


def test_mocks_read_back_from_their_table_and_from_sacc(planck_halos, tmp_path):
    pytest.importorskip("sacc")
    settings = {"units": "Msun/h", "average": "mass", "exclude": {"richness": [20, 30]}}
    model = stored_model(planck_halos, mean_masses=settings | {"errors": 0.05})
    drawn = mock(model, seed=1, output=tmp_path / "m", sacc=True)
    _, counts, masses, sacc = map(str, drawn.files)
    pulls = (drawn.observables["mean_masses"] - predict(model).observables["mean_masses"]) / 0.05
    assert 0.005 < stats.chi2(4).cdf(pulls @ pulls) < 0.995
    from_table = loglike(planck_halos, counts=counts, mean_masses=settings | {"data": masses})
    from_sacc = loglike(planck_halos, sacc=sacc, mean_masses=settings | {"data": "sacc"})
    assert np.isfinite(from_table)
    assert from_sacc == pytest.approx(from_table)


@pytest.mark.parametrize("code", ["camb", "classy"])
def test_the_amplitude_may_come_from_sigma8_or_class(code):
    dependence = {"logA": {"slope": 1, "pivot": 0}}
    info = reference_input("lognormal_W1", mean_masses={"units": "Msun", "cosmology": dependence})
    info["theory"].pop("camb")
    if code == "camb":
        info["theory"]["camb"] = {"path": "global"}
        info["params"] |= {"sigma8": 0.7, "As": None}
    else:
        pytest.importorskip("classy")
        info["theory"]["classy"] = {"path": "global"}
        info["params"].pop("mnu", None)
        info["params"]["omega_b"] = info["params"].pop("ombh2")
        info["params"]["omega_cdm"] = info["params"].pop("omch2")
    model = cobaya.get_model(info)
    result = predict(model)
    log_amplitude = np.log10(result.mean_mass).ravel() - result.observables["mean_masses"]
    # Without neutrino masses, As = 2.1e-9 gives sigma8 = 0.823.
    expected = np.log(21 * (0.7 / 0.823) ** 2) if code == "camb" else np.log(21)
    np.testing.assert_allclose(log_amplitude, expected, atol=0.003)


def test_the_mass_definition_must_be_the_halos():
    info = reference_input("lognormal_W1")
    info["likelihood"][COUNTS]["mean_masses"] = {"units": "Msun", "definition": "500c"}
    with pytest.raises(InputError, match="M500c, but the halos are M200m"):
        cobaya.get_model(info)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"units": None}, "needs `units`"),
        ({}, "needs `errors` or `covariance`"),
        ({"data": (10**MASSES).tolist(), "errors": 0.1}, "is not log10"),
        ({"data": [14, 14], "errors": 0.1}, r"shape \(2,\)"),
        ({"data": 14.2, "errors": 0.1}, "one number"),
        ({"errors": 0}, "not an error of log10 mass"),
        ({"errors": 0.1, "covariance": MASS_MATRIX.tolist()}, "given twice"),
        ({"errors": 0.1, "cosmology": {"Omega_m": {"slope": 1}}}, "needs the setting `pivot`"),
        ({"data": "sacc"}, "needs a file in `sacc`"),
    ],
)
def test_mistakes_stop_at_initialisation(planck_halos, settings, message):
    with pytest.raises(LoggedError, match=message):
        stored_model(planck_halos, mean_masses=PLAIN | settings)


def test_a_lensing_weight_is_that_of_drawn_halos(planck_halos):
    """Rich clusters evolve fast here, so the mass changes across the one deep bin."""
    options = {"z_edges": [0.1, 0.9], "richness_edges": [20, 60], "area_deg2": 3000}

    def model(weight):
        settings = {"units": "Msun", "errors": 0.05, "weight": weight}
        return stored_model(planck_halos, {"richness_C": 1.5}, mean_masses=settings, **options)

    rows = mock(model(None), seed=2).catalog
    z, distance = rows["true_z"], planck_halos.cosmology.comoving_distance
    # The pairs in a physical annulus, over Sigma_crit^2.
    for weight, of_each in [
        ({"z": [0, 1], "values": [1, 0]}, 1 - z),
        ({"sources": {"z": 1.2}}, (1 - distance(z) / distance(1.2)) ** 2),
    ]:
        got = predict(model(weight)).observables["mean_masses"]
        want = np.log10(np.average(rows["true_mass"], weights=of_each))
        assert got == pytest.approx(want, abs=0.004)
        assert got - np.log10(rows["true_mass"].mean()) > 0.03


@pytest.mark.parametrize("kind", ["cluster_mean_log_mass", "cluster_mean_log_mass_h"])
def test_the_units_that_a_user_states_for_sacc_are_believed(planck_halos, tmp_path, kind):
    pytest.importorskip("sacc")
    values = {"cluster_counts": np.array(DATA["counts"]), kind: MASSES}
    file = write_sacc(
        tmp_path / "s.fits", 1500, SURVEY["z_edges"], SURVEY["richness_edges"], values
    )
    settings = {"units": "Msun/h", "average": "log_mass", "errors": 0.04}
    want = loglike(planck_halos, mean_masses=settings | {"data": MASSES.tolist()}, **DATA)
    assert loglike(planck_halos, mean_masses=settings | {"data": "sacc"}, sacc=str(file)) == want

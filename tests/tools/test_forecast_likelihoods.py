"""Other likelihoods count as if their data lay on the true model; single clusters count too."""

from types import SimpleNamespace

import numpy as np
import pytest
from cases import COUNTS, EXAMPLES
from cobaya import get_model
from cobaya.likelihood import Likelihood
from cobaya.likelihoods.planck_2018_lowl.TT import TT
from fast_camb_cases import LOW_T
from forecast_cases import flat, survey
from scipy.optimize import minimize

from cobaya_clusters import InputError, bias, fisher, mock
from cobaya_clusters.components.evaluation import evaluate
from cobaya_clusters.cosmology.planck_models import PUBLISHED
from cobaya_clusters.planck_chains import planck_input, planck_likelihoods
from cobaya_clusters.tools.forecast.published import form_of
from cobaya_clusters.tools.inputs import load_input

COSMOLOGY = {"omch2": flat(0.12, 0.05), "H0": flat(70, 20), "richness_A": 3.3, "richness_B": 0.8}


def term(likelihood, params=COSMOLOGY):
    info = survey(params)
    info["likelihood"]["other"] = likelihood
    return fisher(info).terms["likelihood: other"]


@pytest.mark.parametrize("measured", [0.142 / 0.49, 0.32])
def test_one_measurement_counts_by_its_slope_wherever_it_lies(measured):
    slope = np.array([1 / 0.49, -2 * 0.142 / 0.49 / 70]) / 0.01
    written = f"lambda omch2, H0: -(((omch2 + 0.022) / (H0 / 100)**2 - {measured}) / 0.01)**2 / 2"
    derived = {
        "external": lambda _self: (
            -(((_self.provider.get_param("omegam") - measured) / 0.01) ** 2) / 2
        ),
        "requires": {"omegam": None},
    }
    for likelihood in written, derived:
        assert term(likelihood)[::-1, ::-1] == pytest.approx(np.outer(slope, slope), rel=2e-3)


class Expansion(Likelihood):
    """H at three redshifts, with errors of 1 km/s/Mpc."""

    data = ()
    z = (0.3, 0.8, 2.0)
    power = 1

    def get_requirements(self):
        return {"Hubble": {"z": self.z}, "CAMBdata": None}

    def hubble(self):
        return self.provider.get_Hubble(self.z)

    def logp(self, **_):
        values = self.hubble()
        return (
            -np.sum(
                ((values**self.power - np.power(self.data, self.power)) / 80 ** (self.power - 1))
                ** 2
            )
            / 2
        )


class Opaque(Expansion):
    def hubble(self):
        return self.provider.get_CAMBdata().hubble_parameter(np.array(self.z))


def test_a_users_own_data_are_moved_to_the_model_or_refused():
    def hubble(H0, omch2):
        matter = 1e4 * (omch2 + 0.022)
        return np.sqrt(H0**2 + matter * ((1 + np.array(Expansion.z)) ** 3 - 1))

    true = hubble(70, 0.12)
    slopes = [(hubble(70.01, 0.12) - true) / 0.01, (hubble(70, 0.12001) - true) / 1e-5]
    expected = np.inner(slopes, slopes)
    assert term({"external": Expansion, "data": true * [1.1, 0.9, 1.05]}) == pytest.approx(
        expected, rel=3e-3
    )
    model = get_model(
        survey(COSMOLOGY)
        | {"likelihood": {"e": {"external": Opaque, "data": true}, **survey()["likelihood"]}}
    )
    evaluate(model, [70, 0.12])
    exact = model.likelihood["e"].hubble()
    assert term({"external": Opaque, "data": exact}) == pytest.approx(expected, rel=3e-3)
    for options in {"external": Opaque}, {"external": Expansion, "power": 3}:
        with pytest.raises(InputError, match=r"likelihood `other`: its data do not lie.*--add"):
            term(options | {"data": true * [1.1, 0.9, 1.05]})


def test_a_likelihood_that_limits_a_parameter_is_a_limit():
    plain = fisher(info := survey())
    info["likelihood"]["limit"] = {
        "external": lambda _self: 0 if _self.provider.get_param("richness_A") < 3.3001 else -np.inf,
        "requires": {"richness_A": None},
    }
    ratio = fisher(info).sigma["richness_A"] / plain.sigma["richness_A"]
    assert ratio == pytest.approx((1 - 2 / np.pi) ** 0.5, rel=0.01)


@pytest.fixture
def real(shared_data):
    def model(likelihoods, **params):
        info = planck_input("wcdm", likelihoods)
        info["params"] |= params
        return get_model(info | {"packages_path": str(shared_data / "cobaya_packages")})

    return model


def at(model, **changes):
    point = (
        {name: mean for name, (mean, _) in PUBLISHED.items()} | {"w": -1, "A_planck": 1} | changes
    )
    loglikes = model.loglikes({n: point[n] for n in model.prior.params}, as_dict=True)[0]
    return loglikes, {name: form_of(each) for name, each in model.likelihood.items()}


def test_model_vectors_and_precisions_give_cobayas_own_chi2(real):
    likelihoods = {"bao.desi_dr2": None, "sn.union3": None, "bao.sdss_dr16_baoplus_lrg": None}
    likelihoods |= planck_likelihoods(LOW_T)
    del likelihoods["planck_2018_lowl.EE"]
    model = real(likelihoods)
    loglikes, forms = at(model, w=-0.9, A_planck=1.003)
    for name, each in model.likelihood.items():
        if name.startswith("bao"):
            data = each.data["value"].to_numpy()
        else:
            data = next(
                getattr(each, key) for key in ("mag", "X_data", "bandpowers") if hasattr(each, key)
            )
        residual = np.ravel(data) - forms[name].vector
        assert residual @ forms[name].precision() @ residual == pytest.approx(-2 * loglikes[name])


@pytest.mark.parametrize(
    ("name", "published"),
    [  # Ross et al. 2015, and du Mas des Bourboux et al. 2020
        ("bao.sdss_dr7_mgs", [0.038]),
        ("bao.sdss_dr16_baoplus_lyauto", [1.9 / 37.6, 0.28 / 8.93]),
    ],
)
def test_tabulated_bao_have_their_published_errors(real, name, published):
    form = at(real({name: None}))[1][name]
    errors = np.sqrt(np.linalg.inv(form.precision()).diagonal())
    assert errors / form.vector == pytest.approx(published, rel=0.2)


@pytest.mark.parametrize("kind", ["pantheon", "jla"])
def test_supernovae_with_free_magnitudes_and_slopes(real, tmp_path, kind):
    """Data that lie on the model, written in the older samples' format."""
    rng, z = np.random.default_rng(0), np.geomspace(0.03, 1.2, 12)
    stretch, colour = rng.normal(size=(2, 12)) * [[1], [0.1]] * (kind == "jla")

    def model(magnitudes):
        columns = [range(12), z, z, 0 * z, magnitudes, 0.1 + 0 * z, stretch, 0 * z, colour, 0 * z]
        header = "name zcmb zhel dz mb dmb x1 dx1 color dcolor 3rdvar cov_m_s cov_m_c cov_s_c"
        table = np.column_stack([*columns, 9 + np.arange(12) % 3, np.zeros((12, 3))])
        np.savetxt(tmp_path / "sn.txt", table, header=header)
        np.savetxt(tmp_path / "cov.txt", (0.002 * (np.eye(12) + np.outer(z, z))).ravel())
        lines = ["data_file = sn.txt", f"twoscriptmfit = {kind == 'jla'}", "scriptmcut = 10"]
        for part in "mag", "stretch", "colour", "mag_stretch", "mag_colour", "stretch_colour":
            used = part == "mag" or (part, kind) == ("stretch", "jla")
            lines += [f"has_{part}_covmat = {used}", f"{part}_covmat_file = cov.txt"]
        (tmp_path / "sn.dataset").write_text("\n".join(lines))
        options = {"path": str(tmp_path), "dataset_file": "sn.dataset"}
        slopes = {"alpha_jla": 0.14, "beta_jla": 3.1} if kind == "jla" else {}
        return real({f"sn.{kind}": options}, **slopes)

    (true,) = at(model(z))[1].values()
    fitted = model(true.vector + 5)
    (centre, _), (moved, forms) = at(fitted), at(fitted, w=-0.7)
    change = forms[f"sn.{kind}"].vector - true.vector
    chi2 = 2 * (centre[f"sn.{kind}"] - moved[f"sn.{kind}"])
    assert change @ true.precision() @ change == pytest.approx(chi2) and chi2 > 1


@pytest.mark.slow
def test_the_real_planck_likelihoods_forecast_plancks_published_errors(shared_data):
    info = planck_input("lcdm", planck_likelihoods(LOW_T) | survey(area_deg2=1)["likelihood"])
    info["theory"] |= {key: None for key in survey()["theory"] if key != "camb"}
    info["params"] |= {f"richness_{n}": x for n, x in zip("ABC", (flat(3.3), 0.8, 0), strict=True)}
    info["params"]["richness_sigma"] = 0.25
    sigma = fisher(info | {"packages_path": str(shared_data / "cobaya_packages")}).sigma
    print({name: sigma[name] / error for name, (_, error) in PUBLISHED.items()})
    for name, (_, error) in PUBLISHED.items():
        assert sigma[name] == pytest.approx(error, rel=0.12), name


def test_low_l_temperature_has_cosmic_variance():
    low = TT.__new__(TT)  # its data are too large to keep for tests, and are not needed
    low.input_params, low.provider = [], SimpleNamespace(get_Cl=lambda **_: {"tt": np.arange(40.0)})
    form = form_of(low)
    modes = 0.86 * (30**2 - 2**2)
    assert form.vector @ form.precision() @ form.vector == pytest.approx(modes / 2)


def test_a_forecast_and_a_bias_put_bao_on_the_true_model(shared_data):
    def with_bao(**params):
        info = survey({"H0": flat(70, 20), **params})
        info["likelihood"]["bao.desi_dr2"] = None
        return info | {"packages_path": str(shared_data / "cobaya_packages")}

    model, errors = get_model(with_bao()), []
    for _ in range(2):
        errors.append(fisher(model).sigma["H0"])
        model.likelihood["bao.desi_dr2"].data["value"] *= 1.05
    assert errors[0] == pytest.approx(errors[1], rel=1e-9) and errors[0] < 0.5
    # With w = -0.9 in truth, the distances are those of a higher H0 in LCDM.
    assert bias(with_bao(w=-0.9), with_bao(), exact=False).linear_in_sigma["H0"] > 3


def followed(params=(), **settings):
    wl = {
        "column": "wl",
        "error_column": "error",
        "mock": {"error": 1e-6, "min_richness": 30} | settings,
    }
    relation = {"wl_A": flat(0.0, 1), "wl_B": 1, "wl_C": 0, "wl_sigma": 0.3}
    fixed = {"richness_A": 3.3, "richness_B": 0.8, "correlation_richness_wl": 0}
    return survey(relation | fixed | dict(params), follow_up={"wl": wl})


def test_follow_up_has_the_information_of_its_scatter():
    """ln O less A scatters by wl_sigma and by the mass at a given richness, about 0.25 / 0.8."""
    info = followed(fraction=0.5)
    rows = mock(followed(), seed=1).catalog
    chosen = np.isfinite(rows["wl"])
    fit = np.column_stack([np.ones(len(chosen)), np.log(rows["richness"]), rows["z"]])[chosen]
    variance = np.linalg.lstsq(fit, np.log(rows["wl"][chosen]))[1][0] / chosen.sum()
    expected = (variance / (chosen.sum() / 2)) ** 0.5
    assert fisher(info).sigma["wl_A"] == pytest.approx(expected, rel=0.04)


def test_follow_up_has_the_bias_of_a_wrong_relation():
    right = bias(followed(), followed())
    assert right.linear["wl_A"] == pytest.approx(0, abs=1e-9) == right.exact["wl_A"]
    true = followed({"wl_B": 1.1, "wl_A": 0.05})
    rows, shifted = mock(true, seed=1).data, get_model(followed())
    result = bias(true, followed())
    shifted.likelihood[COUNTS].use_data(rows)
    found = minimize(lambda x: -shifted.loglike(x)[0], [0.0], method="Nelder-Mead", tol=1e-4).x[0]
    assert result.exact["wl_A"] + 0.05 == pytest.approx(found, abs=3 * result.sigma["wl_A"])
    assert abs(result.exact_in_sigma["wl_A"]) > 1
    with pytest.raises(InputError, match="needs `follow_up` too"):
        bias(survey(), followed())


def test_a_subclass_with_its_own_ln_l_is_not_taken_for_cobayas():
    class TT(Likelihood):
        def logp(self):
            return 0.0

    TT.logp.__qualname__ = "TT.logp"
    assert form_of(TT.__new__(TT)) is None


@pytest.mark.slow
def test_the_lsst_example_forecasts_as_with_the_real_planck_likelihoods(shared_data):
    info = load_input(EXAMPLES / "lsst_forecast.yaml")
    gaussian = fisher(info).sigma
    del info["likelihood"]["cobaya_clusters.PlanckPrior"]
    info["likelihood"] |= planck_likelihoods(LOW_T)
    info["params"]["tau"] = flat(0.0544, 0.04)
    (theory, _) = info["theory"].values()
    theory["extra_args"] |= {"lens_potential_accuracy": 1, "halofit_version": "mead"}
    real = fisher(info | {"packages_path": str(shared_data / "cobaya_packages")}).sigma
    ratios = {name: error / real[name] for name, error in gaussian.items()}
    print(ratios)
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.1)

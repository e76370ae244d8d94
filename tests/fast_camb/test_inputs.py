"""Whatever `camb` accepts works, and what it always rejects stops with its reason."""

import camb
import cobaya
import numpy as np
import pytest
from cobaya.input import is_equal_info, update_info
from cobaya.log import LoggedError
from cobaya.theory import Theory
from fast_camb_cases import FAST, Wants, background_input, draws, pair, wanting

from cobaya_clusters.fast_camb.camb_runs import worker_pool
from cobaya_clusters.tools.inputs import with_plain_camb

COLD = ("delta_nonu", "delta_nonu")
TABLE = {"dark_energy_model": "ppf", "use_tabulated_w": True, "wde_a_array": [0.2, 0.6, 1.0]}


@pytest.mark.parametrize("kind", ["list", "tuple"])
def test_a_list_is_fitted_like_any_input(tmp_path, kind):
    params = {
        "H0": [60, 80],
        "early": {"prior": [-1.2, -0.6], "drop": True},
        "wde_w_array": {"value": f"lambda early: {kind}((early, -1, -0.95))", "derived": False},
    }
    info = wanting(tmp_path, {"Hubble": {"z": [0.5, 3]}}, params, extra_args=TABLE)
    model = cobaya.get_model(info)
    model.theory[FAST].train()
    for hubble, early in draws(model, 5):
        model.loglike([hubble, early])
        setup = camb.set_params(H0=hubble, wde_w_array=[early, -1, -0.95], **TABLE)
        want = camb.get_background(setup).hubble_parameter(np.array([0.5, 3]))
        assert model.provider.get_Hubble([0.5, 3]) == pytest.approx(want, rel=2e-4)
    assert model.theory[FAST].served == 5


def test_redshifts_that_differ_by_rounding_are_one(tmp_path):
    spectrum = {"z": np.linspace(0, 1, 21), "k_max": 0.5, "nonlinear": False}
    info = wanting(tmp_path, {"Pk_interpolator": spectrum}, {"As": [1e-9, 3e-9], "H0": 68})
    same = {"external": Wants, "wanted": {"sigma8_z": {"z": spectrum["z"][[3, 6]]}}}
    info["likelihood"]["other"] = same
    alone = cobaya.get_model(with_plain_camb(info))
    info["likelihood"]["other"] = {"external": Wants, "wanted": {"sigma8_z": {"z": [0.15, 0.3]}}}
    assert not {0.15, 0.3} & set(spectrum["z"])
    model = cobaya.get_model(info)
    assert model.loglike([2e-9])[0] == alone.loglike([2e-9])[0] == 0
    for z in [0.15, 0.3], spectrum["z"][[3, 6]]:
        want = alone.provider.get_sigma8_z(spectrum["z"][[3, 6]])
        assert model.provider.get_sigma8_z(z) == pytest.approx(want, rel=1e-12)
    with pytest.raises(LoggedError, match="sigma8_z is computed at"):
        model.provider.get_sigma8_z([0.31])


@pytest.mark.parametrize("how", ["evaluate", "mcmc", "train"])
@pytest.mark.parametrize(
    ("fixed", "reason"),
    [({"w": -0.9, "wa": -0.5}, "crossing"), ({"omnuh2_active": 0.001, "mnu": 0.1}, "mnu")],
)
def test_a_configuration_that_camb_always_rejects_stops(tmp_path, how, fixed, reason):
    info = background_input(tmp_path)
    info["params"] |= fixed
    with pytest.raises(LoggedError, match=f"CAMB fails at every point.*{reason}"):
        if how == "train":
            cobaya.get_model(info).theory[FAST].train()
        else:
            cobaya.run(info | {"sampler": {how: None}})


def test_one_bad_point_is_only_zero_likelihood(tmp_path):
    params = {"cosmomc_theta": [0.005, 0.1]}  # CAMB finds an H0 in about 3% of this range
    model = cobaya.get_model(wanting(tmp_path, {"Hubble": {"z": [0]}}, params))
    assert [model.loglike([theta])[0] for theta in (0.05, 0.0104)] == [-np.inf, 0]


def accuracy_target():
    return camb.config.AccuracyTarget


def test_cambs_global_settings_reach_the_cache_key_and_the_workers(tmp_path, monkeypatch):
    pair(background_input(tmp_path))
    monkeypatch.setattr(camb.config, "FeedbackLevel", 0)
    changed = 0 if accuracy_target() else 1
    monkeypatch.setattr(camb.config, "AccuracyTarget", changed)
    model = cobaya.get_model(background_input(tmp_path))
    model.loglike([70, 0.3, 1])
    assert not model.theory[FAST].trained
    with worker_pool(1, int) as pool:
        assert pool.submit(eval, "__import__('camb').config.AccuracyTarget").result() == changed


class Primordial(Theory):
    params = {"amplitude": None}

    def calculate(self, state, want_derived=True, amplitude=0):
        state["primordial_scalar_pk"] = {"kmin": 1e-6, "kmax": 100, "Pk": np.full(9, amplitude)}

    def get_primordial_scalar_pk(self):
        return self.current_state["primordial_scalar_pk"]


class Baryons(Theory):
    params = {"eta": None, "ombh2": {"derived": True}}

    def calculate(self, state, want_derived=True, eta=0):
        state["derived"] = {"ombh2": eta / 274}


def test_inputs_from_other_theories_reach_camb(tmp_path):
    params = {"amplitude": [1e-9, 3e-9], "eta": [5, 7], "H0": [60, 80], "sigma8": None}
    options = {"external_primordial_pk": True, "requires": ["ombh2"]}
    info = wanting(tmp_path, {"sigma8_z": {"z": [0]}}, params, **options)
    info["theory"] |= {"primordial": Primordial, "baryons": Baryons}
    fast, plain = pair(info)
    points = [[2e-9, 6, 68], [3e-9, 6, 68], [3e-9, 7, 68]]
    sigmas = [fast.loglike(point)[1] for point in points]
    assert sigmas == [plain.loglike(point)[1] for point in points]
    assert len({tuple(each) for each in sigmas}) == 3


@pytest.mark.parametrize("amplitude", [{"sigma8": [0.6, 1.0]}, {"As": [1.2e-9, 3e-9]}])
def test_the_nonlinear_spectrum(tmp_path, amplitude):
    spectrum = {"z": [0, 0.3, 0.6, 1], "k_max": 5, "nonlinear": True, "vars_pairs": [COLD]}
    params = amplitude | {"omch2": [0.1, 0.14], "H0": 68, "mnu": 0}
    options = {"extra_args": {"num_massive_neutrinos": 0}}
    fast, plain = pair(wanting(tmp_path, {"Pk_interpolator": spectrum}, params, **options))
    k = np.geomspace(1e-3, 5, 200)
    for point in draws(fast, 4):
        spectra = []
        for model in fast, plain:
            model.loglike(point)
            spectra.append(model.provider.get_Pk_interpolator(COLD).P([0, 0.45, 1], k))
        assert spectra[0] == pytest.approx(spectra[1], rel=4e-3)
    assert fast.theory[FAST].served == 4


def test_a_chain_of_the_first_release_may_resume():
    stored = {"tolerance": 0.001, "region": "auto", "chi2_tolerance": 0.15, "train_after": 5}
    stored |= dict.fromkeys(["max_runs", "workers", "cache_folder", "path", "extra_args"])
    stored |= dict.fromkeys(["external_primordial_pk", "use_non_linear_ratio"], False)
    stored |= {"ignore_obsolete": False, "stop_at_error": False, "speed": 2400.0, "version": "2.1"}
    stored["renames"] = cobaya.theories.camb.CAMB.get_defaults()["renames"]
    now = update_info({"theory": {FAST: None}, "likelihood": {"one": None}})
    assert is_equal_info(now | {"theory": {FAST: stored}}, now, strict=False)

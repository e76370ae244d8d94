"""Cobaya's private names still do what the package needs of them."""

import cobaya
import pytest
from fast_camb_cases import background_input

from cobaya_clusters.cobaya_internals import log_likelihood, run_components, undisturbed
from cobaya_clusters.tools.inputs import with_plain_camb


@pytest.fixture
def model(tmp_path):
    return cobaya.get_model(with_plain_camb(background_input(tmp_path)) | {"timing": True})


def test_components_run_as_in_the_model_unless_a_state_is_given(model):
    loglikes, derived = model.loglikes([75, 0.25, 1], as_dict=True)
    expected = loglikes, {"rdrag": derived["rdrag"]}
    inputs, [likelihood] = dict(model.provider.params), model.likelihood.values()
    model.loglike([70, 0.3, 1])
    assert run_components(model, inputs, lambda *_: None) == expected
    given = {likelihood: {"logp": -7.0, "derived": {}}}
    assert [*run_components(model, inputs, lambda each, _: given.get(each))[0].values()] == [-7]


def test_other_points_leave_an_evaluation_undisturbed(model):
    other = model.loglike([75, 0.25, 1])[0]
    inputs = dict(model.provider.params)
    model.loglike([70, 0.3, 1])
    hubble, timer = model.provider.get_Hubble([0.5]), model.theory["camb"].timer
    with undisturbed(model):
        assert log_likelihood(model, inputs) == other
        model.loglike([65, 0.35, 1])
    assert model.provider.get_Hubble([0.5]) == hubble and model.provider.params["H0"] == 70
    assert model.parameterization.sampled_params()["H0"] == 70
    assert model.theory["camb"].timer is timer and timer.n == 2

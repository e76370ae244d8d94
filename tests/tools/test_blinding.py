"""`blind`: the shift is the model's change, it stays hidden, and it can be undone exactly."""

from pathlib import Path

import numpy as np
import pytest
from cases import COUNTS, EXAMPLES, reference_input
from cobaya.yaml import yaml_dump_file
from scipy.optimize import brentq

from cobaya_clusters import InputError, blind, mock, predict
from cobaya_clusters.cli import main
from cobaya_clusters.tools.inputs import cluster_likelihood, load_input, prepare

LENSING = {"units": "physical", "assumed_cosmology": "none", "radius_edges": [0.1, 0.3, 1, 3]}
LENSING |= {"min_radius": 0.3, "sources": {"z": 1, "density_arcmin2": 8}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("key").write_text("a secret\n")


def survey(**options):
    masses = {"units": "Msun", "errors": 0.04}
    options = {"mean_masses": masses, "lensing": dict(LENSING), **options}
    info = reference_input("lognormal_W1", data=False, exclude={"z": [0.5, 0.65]}, **options)
    del info["params"]["As"]
    info["params"]["sigma8"] = {"prior": {"min": 0.6, "max": 1}, "ref": 0.8}
    return info


def fitted(source):
    likelihood = cluster_likelihood(prepare(source)[0])
    return likelihood.analysis.vector(likelihood.data), likelihood.data.errors.marginal.covariance


@pytest.mark.parametrize("form", ["tables", "sacc"])
def test_the_shift_is_the_model_s_change_and_is_undone_exactly(form, capsys):
    pytest.importorskip("sacc")
    mock(survey(), output="m", sacc=True)
    masses, lensing = {"units": "Msun", "data": "sacc"}, LENSING | {"data": "sacc"}
    options = {"sacc": "m_sacc.fits"}
    if form == "tables":
        options, masses["data"] = {"catalog": "m_catalog.csv"}, "m_mean_masses.csv"
        lensing |= {"data": "m_lensing.csv", "covariance": "m_lensing_covariance.npy"}
    info = survey(mean_masses=masses, lensing=lensing, **options)
    yaml_dump_file("in.yaml", info | {"debug": True})
    assert main(["blind", "in.yaml", "--key", "key"]) == 0
    printed = "".join(capsys.readouterr())
    (true, errors), (blinded, same) = (
        fitted(info),
        fitted(load_input("blinded.yaml") | {"debug": 40}),
    )
    np.testing.assert_array_equal(errors, same)

    model = prepare(info)[0]

    def change(sigma8):
        return np.subtract(
            *(predict(model, {"sigma8": x}).expectation.vector for x in (sigma8, 0.8))
        )

    hidden = brentq(lambda x: (change(x) - blinded + true)[0], 0.72, 0.88, xtol=1e-9)
    assert abs(hidden - 0.8) > 1e-3 and f"{hidden:.4f}"[:5] not in printed
    np.testing.assert_allclose(blinded - true, change(hidden), rtol=1e-5)
    counts = cluster_likelihood(prepare("blinded.yaml")[0]).data.counts
    assert np.isnan(counts[2]).all()  # what is cut out is not left unblinded

    Path("wrong").write_text("a guess")
    with pytest.raises(InputError, match="not sealed with this key"):
        blind("blinded.yaml", "wrong", "back", undo=True)
    np.testing.assert_array_equal(
        fitted(blind("blinded.yaml", "key", "back", undo=True).files[0])[0], true
    )


def test_the_key_decides_the_shift_and_is_made_if_absent():
    def counts(key, output):
        made = blind(EXAMPLES / "sparse_survey.yaml", key, output)
        return cluster_likelihood(prepare(made.files[0])[0]).data.counts

    first = counts("new.key", "a")
    np.testing.assert_array_equal(counts("new.key", "b"), first)
    assert (counts("key", "c") != first).any() and first.min() >= 0
    with pytest.raises(InputError, match="exists"):
        counts("key", "a")


def test_a_data_set_is_blinded_too(packages_path):
    made = blind(EXAMPLES / "des_y1.yaml", "key", "des")
    assert set(made.widths) == {"ln_S8", "omegam"}
    (true, errors), (blinded, same) = map(fitted, (EXAMPLES / "des_y1.yaml", made.files[0]))
    np.testing.assert_array_equal(errors, same)
    assert (blinded != true).all()


def test_counts_far_from_the_reference_are_scaled_and_not_blinded_twice():
    info = survey(mean_masses=None, lensing=None)
    expected = predict(info).counts

    def factors(share):
        info["likelihood"][COUNTS]["counts"] = (share * expected).tolist()
        file = blind(info, "key", "b", force=True).files[0]
        return cluster_likelihood(prepare(file)[0]).data.counts[:2] / (share * expected[:2])

    np.testing.assert_allclose(factors(0.5), factors(1), rtol=1e-9)
    with pytest.raises(InputError, match="already blind"):
        blind("b.yaml", "key", "c")


def test_single_clusters_cannot_be_blinded():
    info = survey(mean_masses=None, lensing=None)
    mock(info, output="m")
    info["likelihood"][COUNTS] |= {
        "catalog": "m_catalog.csv",
        "statistic": "unbinned",
        "exclude": None,
    }
    with pytest.raises(InputError, match="only binned"):
        blind(info, "key", "b")
    assert not list(Path().glob("b*"))

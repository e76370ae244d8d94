"""Planck and SPT against independent calculations, and their installation."""

import json
import threading
from dataclasses import dataclass, replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import camb
import cobaya
import numpy as np
import pytest
from cases import EXAMPLES, HALOS
from cobaya.install import install
from cobaya.log import LoggedError
from scipy.integrate import quad
from scipy.interpolate import CubicSpline
from scipy.special import gammaln

from cobaya_clusters import SPTSZ, PlanckSZ
from cobaya_clusters.cosmology.spectra import resample_power
from cobaya_clusters.data.tables import read_table
from cobaya_clusters.datasets.spt_sz_model import DiemerKravtsov15
from cobaya_clusters.halos.definitions import MassDefinition
from cobaya_clusters.halos.mass_functions import MassFunction
from cobaya_clusters.tools.inputs import expect, load_input, with_plain_camb

PLANCK, SPT = (
    json.loads((Path(__file__).parents[1] / "reference" / "surveys" / f"{name}.json").read_text())
    for name in ("planck_sz", "spt_sz")
)
LOG_DELTA = np.log10([200, 300, 400, 600, 800, 1200, 1600, 2400, 3200])
# The second derivatives in log10 Delta that CosmoMC uses with Tinker's printed A, a, b and c.
CURVATURE = np.array([
    [0, 0.50, -1.56, 3.05, -2.95, 1.07, -0.71, 0.21, 0],
    [0, 1.19, -6.34, 21.36, -10.95, 2.59, -0.85, -2.07, 0],
    [0, -1.08, 12.61, -20.96, 24.08, -6.64, 3.84, -2.09, 0],
    [0, 0.94, -0.43, 4.61, 0.01, 1.21, 1.43, 0.33, 0],
])  # fmt: skip
# Tinker's table before rounding, as the SPT code has it.
UNROUNDED = np.array([
    [0.1858659, 0.1995973, 0.2115659, 0.2184113, 0.2480968, 0.2546053, 0.26, 0.26, 0.26],
    [1.466904, 1.521782, 1.559186, 1.614585, 1.869936, 2.128056, 2.301275, 2.529241, 2.661983],
    [2.571104, 2.254217, 2.048674, 1.869559, 1.588649, 1.507134, 1.464374, 1.436827, 1.405210],
    [1.193958, 1.270316, 1.335191, 1.446266, 1.581345, 1.795050, 1.965613, 2.237466, 2.439729],
])  # fmt: skip
PRINTED = np.vstack([UNROUNDED[:1].round(3), UNROUNDED[1:].round(2)])


def cosmomc_spline(x):
    i = np.searchsorted(LOG_DELTA[1:-1], x)
    step = np.diff(LOG_DELTA)[i]
    shares = (LOG_DELTA[i + 1] - x) / step, (x - LOG_DELTA[i]) / step
    return sum(
        share * PRINTED[:, j] + (share**3 - share) * CURVATURE[:, j] * step**2 / 6
        for share, j in zip(shares, (i, i + 1), strict=True)
    )


@dataclass(frozen=True)
class SplinedTinker(MassFunction):
    """The package interpolates Tinker's printed table linearly; the surveys' codes use splines."""

    spline: object

    def multiplicity(self, peaks):
        amplitude, a, b, c = self.spline(np.log10(peaks.delta_mean))
        x, alpha = 1 + peaks.z, 10 ** -((0.75 / np.log10(peaks.delta_mean / 75)) ** 1.2)
        rise = (b / x**alpha / peaks.sigma) ** (a / x**0.06) + 1
        return amplitude / x**0.14 * rise * np.exp(-c / peaks.sigma**2)


def splined(halos, spline):
    return replace(halos, fits=replace(halos.fits, mass_function=SplinedTinker(spline)))


def cosmology_of(case):
    return {
        "H0": 100 * case["h"],
        "omch2": case["om"] * case["h"] ** 2 - case["ombh2"] - 0.00064419,
        "mnu": 0.06,
        **{name: case[name] for name in ("ombh2", "ns", "As")},
    }


def survey_input(name, params, packages_path, definition="500c", **options):
    return {
        "theory": {"camb": {"path": "global"}, HALOS: {"mass_definition": definition}},
        "likelihood": {f"cobaya_clusters.{name}": options},
        "params": params,
        "packages_path": str(packages_path),
        "debug": 40,
    }


PLANCK_PARAMS = cosmology_of(PLANCK["parameters"]) | {
    "sz_log10Y": -0.186,
    "sz_alpha": 1.789,
    "sz_bias": 0.78,
    "sz_scatter": 0.075,
}


def spt_params(case):
    given = {**SPT[case]["parameters"], "As": SPT[case]["As"]}
    renamed = {"rhoSZX": "richness_x", "rhoSZWL": "richness_wl", "rhoWLX": "x_wl"}
    params = {f"correlation_{new}": given.pop(old) for old, new in renamed.items()}
    others = given.keys() - {"om", "sigma8", "h", "omnuh2"}
    return params | {name: given[name] for name in others} | cosmology_of(given)


@pytest.fixture(scope="module")
def planck(packages_path):
    return expect(cobaya.get_model(survey_input("PlanckSZ", PLANCK_PARAMS, packages_path)), {})


@pytest.fixture(scope="module")
def spt(packages_path):
    params = spt_params("uncorrelated")
    return expect(cobaya.get_model(survey_input("SPTSZ", params, packages_path)), {})


@pytest.fixture(scope="module")
def cosmomc_halos(planck):
    """With CosmoMC's spline, the neutrinos in the mean density, and scale-free growth."""
    cosmology, names = planck.halos.cosmology, cosmology_of(PLANCK["parameters"])
    results = camb.get_results(camb.set_params(**names, redshifts=[0], kmax=10, WantCls=False))
    spectrum = results.get_linear_matter_power_spectrum("delta_nonu", "delta_nonu", False, False)
    today = resample_power(*map(np.array, spectrum), np.zeros(1))

    def growth(z):
        cubed = quad(lambda x: (1 + x) * (0.33 * (1 + x) ** 3 + 0.67) ** -1.5, z, np.inf)[0]
        return cubed * np.sqrt(0.33 * (1 + z) ** 3 + 0.67)

    ln_power = today + 2 * np.log([[growth(z) / growth(0)] for z in cosmology.z_nodes])
    theirs = replace(cosmology, omega_cb=cosmology.omega_m0, ln_power=ln_power)
    return splined(replace(planck.halos, cosmology=theirs), cosmomc_spline)


@pytest.mark.parametrize("scatter", [0.075, 0.173])
def test_planck_meets_the_reference_in_its_conventions(planck, cosmomc_halos, scatter):
    reference, analysis = PLANCK["exact_bins"][f"scatter_{scatter}"], planck.analysis
    expected = analysis.predict(cosmomc_halos, {**planck.values, "sz_scatter": scatter})
    counts, wanted = expected.sums.counts, np.array(reference["counts"])
    assert counts[wanted > 1] == pytest.approx(wanted[wanted > 1], rel=1e-3)
    assert counts == pytest.approx(wanted, rel=2e-3)
    assert counts.sum() == pytest.approx(reference["total"], rel=5e-4)
    # This point expects up to 190 clusters too many, so 5e-4 in their number is 0.1 in ln L.
    assert analysis.score(analysis.data, expected) == pytest.approx(reference["ln_like"], abs=0.1)


def test_planck_in_the_package_s_conventions(planck):
    """The figure that the manual states."""
    ratio = planck.sums.counts.sum() / PLANCK["exact_bins"]["scatter_0.075"]["total"]
    assert ratio == pytest.approx(0.987, abs=1e-3)


def test_planck_s_observed_counts(planck):
    observed, reference = planck.analysis.data.counts, PLANCK["exact_bins"]["scatter_0.075"]
    assert observed.sum() == pytest.approx(438)
    logp = observed * np.log(reference["counts"]) - reference["counts"] - gammaln(observed + 1)
    assert logp.sum() == pytest.approx(reference["ln_like"], abs=1e-3)


def spt_terms(spt, case, halos):
    """N, ln L of the abundance, and each cluster's ln P of its follow-up."""
    analysis = spt.analysis
    expected = analysis.predict(halos, {**spt.values, **spt_params(case)})
    point = analysis.data.catalog, expected.sums, expected.values
    each = analysis.catalog_probes["follow_up"].each(*point)
    return expected.sums.counts.sum(), analysis.score(analysis.data, expected) - each.sum(), each


@pytest.mark.parametrize("case", ["uncorrelated", "correlated"])
def test_spt_meets_the_reference_in_its_conventions(spt, packages_path, case):
    halos = splined(spt.halos, CubicSpline(LOG_DELTA, UNROUNDED, axis=1))
    total, abundance, each = spt_terms(spt, case, halos)
    assert total == pytest.approx(SPT[case]["total"], rel=1e-3)
    assert abundance == pytest.approx(SPT[case]["abundance"], abs=0.1)
    table = read_table(packages_path / "data" / "spt_sz_2500d" / "SPT2500d.fits")
    rows = spt.analysis.data.catalog.rows[each != 0] - 1
    names, fields = table.ids("SPT_ID")[rows], table.ids("field")[rows]
    assert not set(zip(names, fields, strict=True)) & set(map(tuple, SPT["skip_in_calibration"]))
    wanted = {name: terms[2] for name, terms in SPT[case]["ln_p_xray_lensing_joint"].items()}
    assert dict(zip(names, each[each != 0], strict=True)) == pytest.approx(wanted, abs=0.02)
    assert each.sum() == pytest.approx(SPT[case]["joint"], abs=0.1)


def test_spt_in_the_package_s_conventions(spt):
    """The figure that the manual states."""
    assert spt.sums.counts.sum() / SPT["uncorrelated"]["total"] == pytest.approx(0.995, abs=1e-3)


def test_the_inner_edges_do_not_change_spt(spt, packages_path):
    edges = {"z_edges": [0.25, 2], "richness_edges": [5, 47]}
    info = survey_input("SPTSZ", spt_params("uncorrelated"), packages_path, **edges)
    own = spt.analysis.score(spt.analysis.data, spt)
    assert cobaya.get_model(info).loglike({})[0] == pytest.approx(own, abs=0.1)


def test_the_concentration_is_that_of_colossus(planck_halos):
    """Colossus takes the spectrum's slope from a fit without wiggles. It differs by up to 0.08,
    and the concentration therefore by 1.37 * 0.08 / 3.7."""
    cosmology = pytest.importorskip("colossus.cosmology.cosmology")
    concentration = pytest.importorskip("colossus.halo.concentration")
    own = planck_halos.cosmology
    sigma8 = planck_halos.sigma(0, 4 / 3 * np.pi * own.rho_cb * (8 / own.h) ** 3).item()
    settings = {
        "H0": 100 * own.h,
        "Om0": own.omega_m0,
        "Ob0": 0.0493,
        "sigma8": sigma8,
        "ns": 0.965,
    }
    cosmology.setCosmology("test", flat=True, persistence="", **settings)
    z, mass = np.array([0.3, 0.6]), np.geomspace(1e14, 2e15, 4)
    theirs = [concentration.modelDiemer15fromM(mass * own.h, x, original_params=True) for x in z]
    ours = DiemerKravtsov15().fitted(own, MassDefinition("c", 200), z, mass)
    assert ours == pytest.approx(np.array(theirs), rel=0.03)


def test_another_mass_definition_is_refused(packages_path):
    with pytest.raises(LoggedError, match="mass_definition: 500c"):
        cobaya.get_model(survey_input("PlanckSZ", PLANCK_PARAMS, packages_path, "200m"))


@pytest.mark.parametrize("name", ["planck_sz", "spt_sz"])
def test_the_corners_of_the_prior_give_a_number_or_are_rejected(name, packages_path):
    info = with_plain_camb(load_input(EXAMPLES / f"{name}.yaml"))
    model = cobaya.get_model({**info, "packages_path": str(packages_path), "debug": 40})
    is_slow = [model.theory["camb"] in model.sampled_dependence[p] for p in model.prior.params]
    rng, shares, results = np.random.default_rng(1), np.zeros(len(is_slow)), []
    for step in range(150):
        drawn = rng.choice([1e-4, 1 - 1e-4, *rng.random(6)], len(shares))
        shares = np.where(is_slow, shares, drawn) if step % 25 else drawn
        point = [pdf.ppf(share) for pdf, share in zip(model.prior.pdf, shares, strict=True)]
        with np.errstate(all="raise", under="ignore"):
            results.append(model.loglike(point, return_derived=False))
    assert not np.isnan(results).any() and np.isfinite(results).sum() >= 20
    assert max(results) < (0 if name == "planck_sz" else 300)


@pytest.mark.parametrize("survey", [PlanckSZ, SPTSZ])
def test_installing_from_a_mirror_on_loopback(survey, packages_path, tmp_path, monkeypatch):
    release, mirror, target = survey.release(), tmp_path / "mirror", str(tmp_path / "packages")
    for file in release.files:
        assert len(file.address.split("/")[2]) == 40
        (mirror / file.address).parent.mkdir(parents=True, exist_ok=True)
        (mirror / file.address).write_bytes(
            (release.folder(packages_path) / file.name).read_bytes()
        )
    last = mirror / file.address
    whole = last.read_bytes()
    handler = partial(SimpleHTTPRequestHandler, directory=mirror)
    options = {"path": target, "no_set_global": True, "no_progress_bars": True}
    with HTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        local = replace(release, server=f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setattr(survey, "release", classmethod(lambda cls: local))
        last.write_bytes(whole[:-1])
        with pytest.raises(LoggedError):
            install(f"cobaya_clusters.{survey.__name__}", **options)
        assert not survey.is_installed(path=target)
        last.write_bytes(whole)
        assert install(f"cobaya_clusters.{survey.__name__}", **options)
        http.shutdown()
    assert survey.is_installed(path=target)
    assert "arXiv" in survey.get_bibtex()

"""Each fit for M200m against the Aemulus test simulations (McClintock et al. 2019).

`pytest -s` prints the rows of the table in docs/halos.md, which the test holds to the data. There
are seven wCDM cosmologies, each the mean of five boxes. Eight snapshots from z = 0 to 1 are used,
and the bins above 10^13.4 Msun/h that are measured to better than 3%.
"""

from dataclasses import replace
from pathlib import Path

import cobaya
import numpy as np
import pytest
from cases import HALOS

from cobaya_clusters.halos.abundance import HaloFits
from cobaya_clusters.numerics.interpolation import gauss_nodes

SCALE_FACTORS = (0.25, 0.333333, 0.5, 0.540541, 0.588235, 0.645161, 0.714286, 0.8, 0.909091, 1)
SNAPSHOTS = {number: 1 / a - 1 for number, a in enumerate(SCALE_FACTORS) if a >= 0.5}
BOX, LIGHTEST, LARGEST_ERROR, PIVOT = 1050, 13.4, 0.03, 13.81244
PAGE = (Path(__file__).parents[2] / "docs" / "halos.md").read_text()
MASS_FUNCTIONS = {
    "`tinker08`": "tinker08",
    "`tinker10`": "tinker10",
    "`bocquet16`, `hydro: false`": {"model": "bocquet16", "hydro": False},
    "`despali16`": "despali16",
    "`jenkins01_so180`": "jenkins01_so180",
    "`sheth_tormen99`": "sheth_tormen99",
}


@pytest.fixture(scope="module")
def boxes(shared_data):
    """The folder, and the halos of each cosmology."""
    folder, halos = shared_data / "aemulus", []
    for *row, sigma8 in np.loadtxt(folder / "test_box_cosmologies.txt"):
        params = dict(zip(("ombh2", "omch2", "w", "ns", "As", "H0", "nnu"), row, strict=True))
        params |= {"As": np.exp(params["As"]) / 1e10, "mnu": 0, "sigma8": None}
        theory = {"camb": {"extra_args": {"num_massive_neutrinos": 0}}, HALOS: None}
        info = {"theory": theory, "likelihood": {"one": None}, "params": params, "debug": 40}
        model = cobaya.get_model(info)
        model.add_requirements({"halo_mass_function": {"z": [1], "min_mass": 1e12}})
        assert model.loglike({})[1] == pytest.approx([sigma8], rel=1e-3)
        halos.append(model.provider.get_halo_mass_function())
    return folder, halos


def in_bins(halos, z, low, high):
    """Halos per box, and their mean bias, between these log10 masses in Msun/h."""
    x, weights = gauss_nodes(0, 1, 16)
    h, width = halos.cosmology.h, (np.minimum(high, 15.9) - low)[:, None]
    mass = 10 ** (low[:, None] + width * x) / h
    number = halos.dndlnM(z, mass).reshape(mass.shape) * weights * width * np.log(10)
    bias = halos.bias(z, mass).reshape(mass.shape)
    return number.sum(1) * (BOX / h) ** 3, (number * bias).sum(1) / number.sum(1)


def residuals(boxes, quantity, fits):
    """For each snapshot: log10(M / pivot) of each bin, and the simulated value over the fit's."""
    folder, every = boxes
    for box, halos in enumerate(every):
        for number, z in SNAPSHOTS.items():
            if quantity == "counts":
                stem = folder / f"counts/TestBox{box:03}/TestBox{box:03}_Z{number}"
                low, high, measured, _ = np.loadtxt(f"{stem}.txt").T
                covariance = np.loadtxt(f"{stem}_cov.txt")
            else:
                with np.load(folder / f"bias/testbox{box}.npz") as file:
                    table, covariance = file[f"table_Z{number}"], file[f"cov_Z{number}"]
                (low, high), measured = np.log10(table[:, 1:3].T), table[:, 3]
            used = (low > LIGHTEST) & (np.diag(covariance) < (LARGEST_ERROR * measured) ** 2)
            fitted = in_bins(replace(halos, fits=fits), z, low[used], high[used])
            fitted = fitted[quantity == "bias"]
            yield (low + high)[used] / 2 - PIVOT, measured[used] / fitted


def row(label, snapshots, degree):
    """The extreme ratios, and normal priors on a polynomial in mass fitted to each snapshot.

    The widths are the scatter of the snapshots, widened until every bin is within 2.5 of them.
    """
    x, ratios = map(np.concatenate, zip(*snapshots, strict=True))
    terms = np.array([np.polyfit(*snapshot, degree) for snapshot in snapshots])
    centres, widths = terms.mean(0).round(2), terms.std(0)
    pulls = (ratios - np.polyval(centres, x)) / np.sqrt(np.polyval(widths**2, x**2))
    widths *= max(np.abs(pulls).max() / 2.5, 1)
    priors = [
        f"{centre + 0:.2f} ± {np.ceil(100 * width) / 100:.2f}"
        for centre, width in zip(centres[::-1], widths[::-1], strict=True)
    ]
    text = " | ".join([f"| {label}", f"{ratios.min():.2f}-{ratios.max():.2f}", *priors]) + " |"
    print(text)
    return text


@pytest.mark.parametrize("label", MASS_FUNCTIONS)
def test_the_manual_gives_each_mass_functions_error(boxes, label):
    fits = HaloFits.of(MASS_FUNCTIONS[label], "tinker10", "200m")
    line = row(label, list(residuals(boxes, "counts", fits)), 1)
    assert line in PAGE


@pytest.mark.parametrize("name", ["tinker10", "despali16", "sheth_tormen99", "sheth_mo_tormen01"])
def test_the_manual_gives_each_biass_error(boxes, name):
    fits = HaloFits.of("tinker08", name, "200m")
    line = row(f"bias `{name}`", list(residuals(boxes, "bias", fits)), 0)
    assert line in PAGE

"""Follow-up likelihoods by brute force, which share no numerics with the package."""

import numpy as np
from cases import VALUES, cluster_model
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri
from scipy.stats import norm

from cobaya_clusters.data.catalog import Catalog
from cobaya_clusters.probes.follow_up.observables import read_observables
from cobaya_clusters.probes.follow_up.sample import Sample

LN_PIVOT = np.log(3e14)
NAMES = ("wl", "x", "sz", "v")
FOLLOW_UP_VALUES = {
    **VALUES,
    **{"richness_A": 3.45, "richness_B": 0.75, "richness_C": 0.2, "richness_sigma": 0.25},
    **{"wl_A": 1.05, "wl_B": 1.0, "wl_C": 0.0, "wl_sigma": 0.25},
    **{"x_A": 2.3, "x_B": 1.6, "x_C": 0.5, "x_sigma": 0.2},
    **{"sz_A": 1.0, "sz_B": 1.5, "sz_C": -0.6, "sz_sigma": 0.3},
    **{"v_A": 6.7, "v_B": 0.34, "v_C": 0.3, "v_sigma": 0.08},
    **{"correlation_richness_wl": 0.4, "correlation_richness_x": -0.3, "correlation_wl_x": 0.2},
    **{"correlation_richness_sz": 0.1, "correlation_wl_sz": 0.45, "correlation_x_sz": 0.6},
    **{"correlation_richness_v": 0.3, "correlation_wl_v": 0.5},
    **{"correlation_x_v": 0.0, "correlation_sz_v": 0.1},
}


def optical_model(**options):
    return cluster_model(
        [0.2, 0.35, 0.5, 0.65], [20, 45, 200], **{"selection": "lognormal", **options}
    )


def settings(names, **more):
    return {
        name: {"column": name, "error_column": f"{name}_error", "limit_column": f"{name}_limit"}
        | more
        for name in names
    }


def catalog_of(richness, z, data):
    """`data` gives each name's values, errors and limit flags."""
    columns = {
        name + suffix: np.broadcast_to(column, len(z)).astype(float)
        for name, each in data.items()
        for suffix, column in zip(("", "_error", "_limit"), each, strict=True)
    }
    return Catalog(np.asarray(z, float), np.asarray(richness, float), columns=columns)


def computed(model, halos, values, catalog, options):
    values = {**values, "cosmology": halos.cosmology}
    sample = Sample(model, read_observables(options), catalog)
    return sample.each(model.sums(halos, values), values)


def mean_ln(name, values, ln_mass, z):
    slopes = values[f"{name}_B"] * (ln_mass - LN_PIVOT) + values[f"{name}_C"] * np.log(
        (1 + z) / 1.35
    )
    return values[f"{name}_A"] + slopes


def lognormal_richness(values, richness, ln_mass, z):
    """P(ln richness | M, z) and its deviate."""
    deviate = (np.log(richness) - mean_ln("richness", values, ln_mass, z)) / values[
        "richness_sigma"
    ]
    return norm.pdf(deviate), deviate


def blended_richness(values, richness, ln_mass, z):
    """A blend of a log-normal selection is log-normal too."""
    from_pivot = ln_mass - np.log(10**13.7 / values["h"])
    boost = (
        values["blend_mu0"]
        + values["blend_alpha"] * np.log1p(z)
        + values["blend_beta"] * from_pivot
    )
    excess = values["blend_excess_var0"] + values["blend_sz"] * z + values["blend_sM"] * from_pivot
    gamma = values["blend_gamma0"] + values["blend_gamma1"] * np.log1p(z) * np.exp(-z)
    density = below = 0
    for share, shift, variance in [(1 - gamma, 0, 0), (gamma, boost, np.maximum(excess, 0))]:
        sigma = np.sqrt(values["richness_sigma"] ** 2 + values["richness_B"] ** 2 * variance)
        x = (np.log(richness) - mean_ln("richness", values, ln_mass + shift, z)) / sigma
        density, below = density + share * norm.pdf(x) / sigma, below + share * ndtr(x)
    return density, ndtri(np.clip(below, 1e-300, 1 - 1e-16))


def hosts_by_grid(halos, values, richness, z, richness_model=lognormal_richness, step=0.03):
    """Weights, ln M, z and the deviate, for a redshift that is exact or (nodes, weights)."""
    z, by_z = z if isinstance(z, tuple) else (np.array([z]), np.ones(1))
    ln_mass = np.arange(np.log(1e11), np.log(3e16), step)
    density, deviate = richness_model(values, richness, ln_mass, z[:, None])
    weight = density * halos.dndlnM(z, np.exp(ln_mass)) * by_z[:, None]
    kept = weight > 1e-12 * weight.max()
    return [each[kept] for each in np.broadcast_arrays(weight, ln_mass, z[:, None], deviate)]


def _data_nodes(value, error, limit, logarithmic, low, high, count):
    """Nodes in ln O between `low` and `high`, and ln of their weights times the likelihood."""
    if error == 0 and not limit:
        return np.log([value]), -np.log([value])
    if logarithmic or error == 0:
        ends = np.log(value) + np.array([-7, 7]) * error
    else:
        ends = np.log(np.maximum([value - 7 * error, max(value, 0) + 7 * error], 1e-300))
    breaks = np.unique(np.clip([low, *ends] if limit else ends, low, high))
    x, w = np.polynomial.legendre.leggauss(count)
    half = np.diff(breaks)[:, None] / 2
    y, ln_w = (breaks[:-1, None] + half * (x + 1)).ravel(), np.log(half * w).ravel()
    residual = np.log(value) - y if logarithmic else value - np.exp(y)
    if limit:
        return y, ln_w + (log_ndtr(residual / error) if error else 0)
    return y, ln_w + norm.logpdf(residual, scale=error) - (np.log(value) if logarithmic else 0)


def brute_force(hosts, values, data, logarithmic=False, count=60, nodes=None):
    """ln P of one cluster's {name: (value, error, limit)}, on a grid in mass and every ln O."""
    weight, ln_mass, z, deviate = hosts
    names = [name for name, each in data.items() if not np.isnan(each[0])]
    if not names:
        return 0.0
    sigma = np.array([values[f"{name}_sigma"] for name in names])
    r = np.array([values[f"correlation_richness_{name}"] for name in names])
    upper = np.array([[values.get(f"correlation_{a}_{b}", 0) for b in names] for a in names])
    covariance = (np.eye(len(names)) + upper + upper.T - np.outer(r, r)) * np.outer(sigma, sigma)
    mean = np.array([mean_ln(name, values, ln_mass, z) for name in names]).T
    mean += np.outer(deviate, sigma * r)
    weight = weight / weight.sum()
    centre = weight @ mean
    spread = np.sqrt(weight @ (mean - centre) ** 2 + np.diag(covariance))
    axes = [
        (nodes or {}).get(name)
        or _data_nodes(*data[name], logarithmic, c - 7 * s, c + 7 * s, count)
        for name, c, s in zip(names, centre, spread, strict=True)
    ]
    y = np.stack(np.meshgrid(*(axis[0] for axis in axes), indexing="ij"), -1).reshape(
        -1, len(names)
    )
    ln_w = sum(np.meshgrid(*(axis[1] for axis in axes), indexing="ij")).ravel()
    whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
    y, mean = (y - centre) @ whiten, (mean - centre) @ whiten
    terms = (
        y @ mean.T + (ln_w - (y**2).sum(1) / 2)[:, None] + (np.log(weight) - (mean**2).sum(1) / 2)
    )
    return logsumexp(terms) - np.linalg.slogdet(2 * np.pi * covariance)[1] / 2


def simulated(halos, values, names, size, relative_error, rng, logarithmic=False, **hosts):
    """Clusters with richnesses across the bins: their richness, z, hosts and measurements."""
    richness, z = np.exp(rng.uniform(np.log(20), np.log(200), size)), rng.uniform(0.2, 0.65, size)
    if hosts.pop("whole", False):
        richness = np.floor(richness)
    behind = [
        hosts_by_grid(halos, values, *each, **hosts) for each in zip(richness, z, strict=True)
    ]
    every = ["richness", *names]
    upper = np.array([[values.get(f"correlation_{a}_{b}", 0) for b in every] for a in every])
    root = np.linalg.cholesky(np.eye(len(every)) + upper + upper.T)
    picked = [
        np.array(each)[1:, rng.choice(len(each[0]), p=each[0] / each[0].sum())] for each in behind
    ]
    ln_mass, true_z, deviate = np.transpose(picked)
    scatter = root @ np.vstack([deviate, rng.standard_normal((len(names), size))])
    data = {}
    for name, each in zip(names, scatter[1:], strict=True):
        true = np.exp(mean_ln(name, values, ln_mass, true_z) + values[f"{name}_sigma"] * each)
        error = np.exp(rng.uniform(*np.log(relative_error), size))
        noise = error * rng.standard_normal(size)
        data[name] = (
            (true * np.exp(noise), error) if logarithmic else (true * (1 + noise), true * error)
        )
        data[name] += (np.zeros(size),)
    return richness, z, behind, data


def all_by_brute_force(behind, values, data, **options):
    rows = [
        {name: [column[i] for column in each] for name, each in data.items()}
        for i in range(len(behind))
    ]
    return np.array(
        [brute_force(a, values, b, **options) for a, b in zip(behind, rows, strict=True)]
    )

"""Posteriors with known evidence and moments, for the sampler's tests."""

from typing import NamedTuple

import numpy as np
from cases import COUNTS, HALOS
from scipy import stats
from scipy.special import gammaln, logsumexp

from cobaya_clusters.inference.target import Target


class Case(NamedTuple):
    target: Target
    ln_evidence: float
    mean: np.ndarray
    sigma: np.ndarray


def case(log_pdf, half, mean, sigma):
    """A normalised density, whose mass outside the box is negligible."""
    priors = [stats.uniform(-half, 2 * half)] * len(mean)
    return Case(Target.of(log_pdf, priors), 0.0, np.array(mean, float), np.array(sigma, float))


def normal(x, loc=0, scale=1):
    return -0.5 * ((x - loc) / scale) ** 2 - np.log(scale * np.sqrt(2 * np.pi))


def gaussian(dimensions):
    rng = np.random.default_rng(dimensions)
    root = np.linalg.qr(rng.normal(size=(dimensions,) * 2))[0] * np.logspace(0, -2, dimensions)
    mean, covariance = rng.uniform(-5, 5, dimensions), root @ root.T
    pdf = stats.multivariate_normal(mean, covariance)
    return case(lambda x: np.atleast_1d(pdf.logpdf(x)), 20, mean, covariance.diagonal() ** 0.5)


def banana(dimensions, turned=False):
    """Each odd coordinate lies within 0.1 of the square of the one before it."""
    turn = stats.ortho_group.rvs(dimensions, random_state=1) if turned else np.eye(dimensions)

    def log_pdf(x):
        x = x @ turn
        return np.sum(normal(x[:, ::2]) + normal(x[:, 1::2], x[:, ::2] ** 2, 0.1), axis=1)

    mean, variance = np.tile([[0, 1], [1, 2.01]], dimensions // 2)
    return case(log_pdf, 40, turn @ mean, np.sqrt(turn**2 @ variance))


def peaks(dimensions, centres=(-4, 5), widths=(0.3, 0.5), shares=(0.7, 0.3)):
    centres, widths, shares = map(np.array, (centres, widths, shares))

    def log_pdf(x):
        return logsumexp(normal(x[..., None], centres, widths).sum(axis=1), axis=1, b=shares)

    mean = shares @ centres
    sigma = np.sqrt(shares @ (centres**2 + widths**2) - mean**2)
    return case(log_pdf, 10, [mean] * dimensions, [sigma] * dimensions)


def simplex(dimensions):
    """Flat, inside a wall that cuts off nearly all of the box."""
    target = Target.of(
        lambda x: np.where(x.sum(axis=1) < 1, 0.0, -np.inf), [stats.uniform()] * dimensions
    )
    one = stats.beta(1, dimensions)
    return Case(
        target, -gammaln(dimensions + 1), *np.outer([one.mean(), one.std()], [1] * dimensions)
    )


def corner(dimensions):
    """Piled up against one end of every range."""
    target = Target.of(
        lambda x: np.sum(np.log(50) - 50 * x, axis=1), [stats.uniform()] * dimensions
    )
    return Case(target, 0.0, *np.full((2, dimensions), 0.02))


def student(dimensions, degrees=5):
    pdf = stats.multivariate_t(np.zeros(dimensions), df=degrees)
    sigma = np.sqrt(degrees / (degrees - 2))
    return case(lambda x: np.atleast_1d(pdf.logpdf(x)), 300, [0] * dimensions, [sigma] * dimensions)


def funnel(dimensions):
    def log_pdf(x):
        return normal(x[:, 0]) + normal(x[:, 1:], 0, np.exp(x[:, :1] / 2)).sum(axis=1)

    return case(log_pdf, 50, [0] * dimensions, [1] + [np.exp(0.25)] * (dimensions - 1))


def ring():
    def log_pdf(x):
        return normal(np.hypot(*x.T), 3, 0.1) - np.log(6 * np.pi)

    return case(log_pdf, 6, [0, 0], [np.sqrt(9.03 / 2)] * 2)


def mixed_priors():
    """No likelihood at all, on priors of every kind of range."""
    priors = [
        stats.norm(3, 1e-4),
        stats.expon(1, 2),
        stats.loguniform(1e-3, 10),
        stats.uniform(1, 4),
    ]
    target = Target.of(lambda x: sum(p.logpdf(c) for p, c in zip(priors, x.T, strict=True)), priors)
    return Case(target, 0.0, *np.array([(p.mean(), p.std()) for p in priors]).T)


def small_survey(params=(), **options):
    """A small survey at a fixed cosmology, with two free parameters."""
    likelihood = {
        "area_deg2": 300,
        "z_edges": [0.2, 0.4],
        "richness_edges": [20, 30, 45, 70, 200],
        "selection": "lognormal",
    }
    return {
        "theory": {"camb": {"extra_args": {"num_massive_neutrinos": 0}}, HALOS: None},
        "likelihood": {COUNTS: likelihood | options},
        "params": {
            **{"H0": 70, "ombh2": 0.022, "omch2": 0.12, "mnu": 0, "ns": 0.96, "As": 2.1e-9},
            "richness_A": {"prior": {"min": 2.9, "max": 3.7}, "ref": 3.3, "proposal": 0.03},
            "richness_B": {"prior": {"dist": "norm", "loc": 0.8, "scale": 0.08}, "proposal": 0.03},
            "richness_C": 0,
            "richness_sigma": 0.25,
            **dict(params),
        },
    }


def shelf(dimensions=16):
    """A scatter that enters by its square, so that a low, curved tail runs to its prior's edge."""
    priors = [stats.uniform(0.05, 0.55), *[stats.uniform(-8, 16)] * (dimensions - 1)]

    def log_scatter(scatter):
        return -0.5 * ((scatter**2 - 0.07) / 0.028) ** 2

    def log_pdf(x):
        square, rest = x[:, 0] ** 2, x[:, 3:] + 0.1 * np.sin(x[:, 2:-1])
        ridges = normal(x[:, 1], 30 * square, 0.1) + normal(x[:, 2], np.exp(8 * square), 0.2)
        return log_scatter(x[:, 0]) + ridges + normal(rest).sum(axis=1)

    grid = np.linspace(0.05, 0.6, 2001)
    return Target.of(log_pdf, priors), grid, np.exp(log_scatter(grid))

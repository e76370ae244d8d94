"""Densities that can be drawn from exactly, and that are fitted to weighted points in closed form.

A `Flow` draws one coordinate after another, each about a quadratic function of those before it,
so it follows a curved degeneracy.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammaln
from scipy.stats import norm

from ..aliases import Array
from .space import Space, unbounded
from .weights import effective_size, moments, whitening

# The noise of a flow is normal, a little widened, but for two shares that explore its tails. One is
# Student's t. The other has one coordinate stretched, so that it stays on any ridge of the rest.
_WIDENING = 1.03
_HEAVY_SHARE, _DEGREES = 0.07, 5
_STRETCHED_SHARE, _STRETCH = 0.25, 3.0
_REACH = 8.0  # in standard deviations, beyond which the polynomials stay constant
_SIGNIFICANT = 3.0  # standard errors, of a coefficient that is kept
_MOST_CURVED = 26  # coordinates that enter quadratically
_MOST_TURNED = 12  # coordinates; with more, the edges of their ranges matter more than the axes


def _noise(dimensions: int, size: int, rng: np.random.Generator) -> Array:
    noise, lot = _WIDENING * rng.standard_normal((dimensions, size)), rng.random(size)
    noise *= np.where(lot < _HEAVY_SHARE, np.sqrt(_DEGREES / rng.chisquare(_DEGREES, size)), 1)
    stretched = np.flatnonzero(lot > 1 - _STRETCHED_SHARE)
    noise[rng.integers(dimensions, size=len(stretched)), stretched] *= _STRETCH
    return noise


def _log_noise(noise: Array) -> Array:
    squares = (noise / _WIDENING) ** 2
    half, square = len(noise) / 2, squares.sum(axis=0)
    gains = (1 - _STRETCH**-2) * squares / 2
    most = gains.max(axis=0)
    stretched = _STRETCHED_SHARE / _STRETCH * np.exp(gains - most).mean(axis=0)
    plain = (1 - _HEAVY_SHARE - _STRETCHED_SHARE) * np.exp(-most)
    normal = np.log(plain + stretched) + most - square / 2 - half * np.log(2 * np.pi)
    heavy = np.log(_HEAVY_SHARE) + gammaln(_DEGREES / 2 + half) - gammaln(_DEGREES / 2)
    heavy -= half * np.log(_DEGREES * np.pi) + (_DEGREES / 2 + half) * np.log1p(square / _DEGREES)
    return np.logaddexp(normal, heavy) - 2 * half * np.log(_WIDENING)


class _Terms:
    """The constant, and then for each variable itself and its products with those up to it."""

    def __init__(self, dimensions: int, curved: int) -> None:
        self.curved = curved
        self.starts = np.cumsum([1] + [1 + (k + 1) * (k < curved) for k in range(dimensions)])

    def empty(self, size: int) -> Array:
        terms = np.empty((self.starts[-1], size))
        terms[0] = 1
        return terms

    def fill(self, terms: Array, variables: Array, k: int) -> None:
        terms[self.starts[k]] = variables[k]
        if k < self.curved:
            products = terms[self.starts[k] + 1 : self.starts[k + 1]]
            np.multiply(variables[: k + 1], variables[k], out=products)

    def of(self, variables: Array) -> Array:
        terms = self.empty(variables.shape[1])
        for k in range(len(variables)):
            self.fill(terms, variables, k)
        return terms


def _gram(terms: Array, weights: Array) -> Array:
    scaled = terms * np.sqrt(weights)
    gram = scaled @ scaled.T
    return gram + np.diag(1e-9 * gram.diagonal() + 1e-12)


def _curved(size: float) -> int:
    """How many coordinates may enter quadratically, given the effective size of the sample."""
    return min(int(np.sqrt(size / 3)), _MOST_CURVED)


def _order(points: Array, weights: Array) -> Array:
    """Coordinates in the order to draw them: last is the one that the others best determine."""
    mean, covariance = moments(points, weights)
    left, curved = list(range(len(mean))), _curved(effective_size(weights)) >= len(mean)
    variables = ((points - mean) / (np.sqrt(covariance.diagonal()) + 1e-150)).T
    terms = _Terms(len(left), len(left) * curved)
    inverse = np.linalg.inv(_gram(terms.of(variables), weights))
    factors = [(-1, -1)]
    for k in left:
        factors += [(k, -1)] + [(k, j) for j in range(k + 1) if curved]
    pairs, order = np.array(factors), []
    while left:
        # The first term that has a coordinate is the coordinate itself.
        having = {k: np.flatnonzero((pairs == k).any(axis=1)) for k in left}
        unexplained = {k: np.linalg.inv(inverse[np.ix_(i, i)]) for k, i in having.items()}
        last = min(left, key=lambda k: unexplained[k][0, 0])
        rest = np.setdiff1d(np.arange(len(pairs)), having[last])
        cross = inverse[np.ix_(rest, having[last])]
        inverse = inverse[np.ix_(rest, rest)] - cross @ unexplained[last] @ cross.T
        pairs = pairs[rest]
        left.remove(last)
        order.append(last)
    return np.array(order[::-1])


class Flow:
    """A triangular map of noise (Knothe-Rosenblatt), fitted to points with normalised weights."""

    def __init__(self, space: Space, points: Array, weights: Array, order: Array) -> None:
        self._space, self._order = space, order
        dimensions, size = len(space), effective_size(weights)
        self._terms = _Terms(dimensions, min(_curved(size), dimensions - 1))
        self._centre, covariance = moments(points[:, self._order], weights)
        self._whiten = whitening(covariance)
        whitened = self._whitened(points)
        terms = self._terms.of(whitened.clip(-_REACH, _REACH))
        root = np.linalg.cholesky(_gram(terms, weights))
        #: Whether a coordinate is drawn as its score; if not, as its whitened self.
        self._scored = np.zeros(dimensions, dtype=bool)
        self._means = np.zeros((dimensions, len(terms)))
        self._log_widths = np.zeros((dimensions, dimensions + 1))
        linear = np.r_[0, self._terms.starts[:-1]]
        for k, index in enumerate(self._order):
            choices = [(whitened[k], np.full(len(points), np.log(self._whiten[k, k])))]
            choices += [space.score(index, points[:, index])] if space.boxed[index] else []
            count, best = self._terms.starts[k], -np.inf
            for scored, (target, log_slope) in enumerate(choices):
                mean = _regress(terms[:count], root[:count, :count], target, weights, size)
                residual = target - mean @ terms[:count]
                quality = weights @ log_slope - 0.5 * np.log(weights @ residual**2 + 1e-30)
                if quality > best:
                    best, chosen = quality, residual
                    self._scored[k], self._means[k, :count] = scored, mean
            self._log_widths[k, : k + 1] = _log_width(terms[linear[: k + 1]], chosen, weights, size)

    def _whitened(self, points: Array) -> Array:
        return self._whiten @ (points[:, self._order] - self._centre).T

    def __call__(self, points: Array, tails: bool = True) -> Array:
        """The log of the density; without the exploring `tails`, of the fit itself."""
        targets = self._whitened(points)
        variables = targets.clip(-_REACH, _REACH)
        total = np.full(len(points), np.log(self._whiten.diagonal())[~self._scored].sum())
        for k in np.flatnonzero(self._scored):
            targets[k], log_slope = self._space.score(self._order[k], points[:, self._order[k]])
            total += log_slope
        log_widths = self._log_widths[:, :1] + self._log_widths[:, 1:] @ variables
        noise = (targets - self._means @ self._terms.of(variables)) * np.exp(-log_widths)
        total += _log_noise(noise) if tails else norm.logpdf(noise).sum(axis=0)
        return total - log_widths.sum(axis=0)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        noise = _noise(len(self._order), size, rng)
        offsets, variables = np.zeros((2, *noise.shape))
        terms = self._terms.empty(size)
        for k, index in enumerate(self._order):
            count, log_width = self._terms.starts[k], self._log_widths[k]
            target = self._means[k, :count] @ terms[:count]
            target += noise[k] * np.exp(log_width[0] + log_width[1 : k + 1] @ variables[:k])
            earlier = self._whiten[k, :k] @ offsets[:k]
            if self._scored[k]:
                offsets[k] = self._space.coordinate(index, target) - self._centre[k]
            else:
                offsets[k] = (target - earlier) / self._whiten[k, k]
            variables[k] = (earlier + self._whiten[k, k] * offsets[k]).clip(-_REACH, _REACH)
            self._terms.fill(terms, variables, k)
        return (offsets.T + self._centre)[:, np.argsort(self._order)]


class Turned:
    """A flow in the axes that a curved ridge would choose, if they are not the parameters'."""

    def __init__(self, points: Array, weights: Array, turn: Array) -> None:
        self._turn, self._back = turn, np.linalg.inv(turn)
        self._log_jacobian = np.linalg.slogdet(turn)[1]
        self._flow = Flow(unbounded(len(turn)), points @ turn, weights, np.arange(len(turn)))

    def __call__(self, points: Array, tails: bool = True) -> Array:
        return self._flow(points @ self._turn, tails) + self._log_jacobian

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self._flow.draw(size, rng) @ self._back


AnyFlow = Flow | Turned


def _curved_axes(variables: Array, weights: Array) -> Array | None:
    """Directions in whitened variables, those along a curved ridge first; None if there is none."""
    first, second = np.triu_indices(len(variables))
    products = variables[first] * variables[second] - (first == second)[:, None]
    cross = products * weights @ variables.T
    coefficients = np.linalg.solve(_gram(products, weights), cross)
    explained, across = np.linalg.eigh(cross.T @ coefficients)
    if not (thin := explained > 0.85).any():
        return None
    # Each direction across the ridge is a quadratic form of those along it.
    forms = np.zeros((thin.sum(), len(variables), len(variables)))
    forms[:, first, second] = (coefficients @ across[:, thin]).T
    forms += forms.transpose(0, 2, 1)
    return np.linalg.eigh(np.sum(forms @ forms, axis=0))[1][:, ::-1]


def fit_flow(space: Space, points: Array, weights: Array) -> AnyFlow:
    """The best of a few: one suits ridges, one funnels, and one ridges in other axes."""
    mean, covariance = moments(points, weights)
    kurtosis = weights @ (points - mean) ** 4 / (covariance.diagonal() ** 2 + 1e-300)
    flows: list[AnyFlow] = [Flow(space, points, weights, _order(points, weights))]
    if kurtosis.max() > 4:
        flows.append(Flow(space, points, weights, np.argsort(kurtosis)))
    if 1 < len(space) <= min(_curved(effective_size(weights)), _MOST_TURNED):
        whiten = whitening(covariance)
        if (axes := _curved_axes(whiten @ (points - mean).T, weights)) is not None:
            flows.append(Turned(points, weights, whiten.T @ axes))
    return max(flows, key=lambda flow: weights @ flow(points)) if flows[1:] else flows[0]


def _regress(terms: Array, root: Array, target: Array, weights: Array, size: float) -> Array:
    """Least squares, without those of the orthogonalised terms that chance could explain."""
    parts = solve_triangular(root, terms @ (weights * target), lower=True, check_finite=False)
    variance = max(weights @ target**2 - parts @ parts, 0) / size
    parts[1:] *= parts[1:] ** 2 > _SIGNIFICANT**2 * variance
    return solve_triangular(root, parts, lower=True, trans="T", check_finite=False)


def _log_width(linear: Array, residual: Array, weights: Array, size: float) -> Array:
    """The log of the scatter, as a linear function of whitened variables (Fisher scoring)."""
    coefficients, squares = np.zeros(len(linear)), residual**2 + 1e-30
    for _ in range(3):
        scaled = squares * np.exp(-2 * coefficients @ linear)
        coefficients[0] += 0.5 * np.log(variance := weights @ scaled)
        excess = (scaled / variance - 1) / 2
        coefficients[1:] += (linear[1:] @ (weights * excess)).clip(-0.4, 0.4)
        error = np.sqrt(weights @ excess**2 / size)
        coefficients[1:] *= abs(coefficients[1:]) > _SIGNIFICANT * error
    coefficients[0] += 0.5 * np.log(weights @ (squares * np.exp(-2 * coefficients @ linear)))
    return coefficients

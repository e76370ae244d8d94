"""Two likelihoods may not hold the same clusters, but may hold different ones."""

import numpy as np
import pytest
from data_cases import analysis

from cobaya_clusters import InputError
from cobaya_clusters.data.catalog import Catalog
from cobaya_clusters.probes.counts.overlap import check_distinct


def catalog(seed, size=3000, digits=None):
    rng = np.random.default_rng(seed)
    z, richness = rng.uniform(0.2, 0.5, size), 20 * (1 + rng.pareto(2.7, size))
    return Catalog(z, richness) if digits is None else Catalog(z.round(digits), richness.round())


def check(one, other):
    pair = {"a": analysis(**one), "b": analysis(**other)}
    check_distinct({name: (each.counts.layout, each.data) for name, each in pair.items()})


FINE, ROUNDED = catalog(0), catalog(0, digits=2)
BINNED = {"counts": analysis(catalog=FINE).data.counts}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (BINNED, BINNED),
        (BINNED, {"catalog": FINE, "z_edges": [0.2, 0.3, 0.4, 0.5]}),
        ({"catalog": ROUNDED}, {"catalog": ROUNDED, "richness_edges": [25, 50]}),
        ({"catalog": FINE}, {"catalog": FINE.take(np.arange(0, 3000, 50))}),
        (BINNED, BINNED | {"exclude": {"z": [0.2, 0.35]}}),
    ],
)
def test_the_same_clusters_are_refused(one, other):
    for pair in (one, other), (other, one):
        with pytest.raises(InputError, match="counted twice"):
            check(*pair)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(
            ({"catalog": catalog(1, digits=n)}, {"catalog": catalog(2, digits=n)})
            for n in (2, 3, 5)
        ),
        ({"catalog": FINE, "z_edges": [0.2, 0.35]}, {"catalog": FINE, "z_edges": [0.35, 0.5]}),
        (
            BINNED | {"exclude": {"z": [0.2, 0.35]}},
            {"catalog": FINE, "exclude": {"z": [0.35, 0.5]}},
        ),
        ({"counts": [[1, 0, 0], [0, 0, 0]]},) * 2,
    ],
)
def test_different_clusters_are_not(one, other):
    assert check(one, other) is None

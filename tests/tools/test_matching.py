"""The matchings of Rozo et al. 2007, Appendix B, and the tables that they read."""

from collections import Counter

import numpy as np
import pytest
from astropy.table import Table

from cobaya_clusters import InputError
from cobaya_clusters.data.tables import write_table
from cobaya_clusters.tools.calibration import simulation as simulation_module
from cobaya_clusters.tools.calibration.matching import (
    MATCHINGS,
    UNMATCHED,
    draw_matches,
    match,
    matching_cost,
    probability_matrix,
)
from cobaya_clusters.tools.calibration.tables import TABLES, find_tables, load_simulation


def tables(halos, clusters, masses=None):
    """The four tables for {ID: galaxies}. A halo's first galaxy is its central."""

    def members(groups, name):
        rows = [(key, galaxy) for key, galaxies in groups.items() for galaxy in galaxies]
        return {name: [key for key, _ in rows], "galaxy_id": [galaxy for _, galaxy in rows]}

    central = [int(i == 0) for galaxies in halos.values() for i in range(len(galaxies))]
    return [
        {"id": list(halos), "mass": masses or [1e14] * len(halos), "z": [0.2] * len(halos)},
        {"id": list(clusters), "z": [0.2] * len(clusters)},
        members(halos, "halo_id") | {"is_central": central},
        members(clusters, "cluster_id"),
    ]


def chances(data, scheme="exclusive_shared"):
    simulation = load_simulation(*data)
    pairs = match(simulation, scheme).tocoo()
    names = zip(simulation.halo_id[pairs.row], simulation.cluster_id[pairs.col], strict=True)
    return {f"{h}{c}": p for (h, c), p in zip(names, pairs.data, strict=True)}


# A's central is in y but most of it is in x; B is mostly in x too; C is missed; w is false.
# Galaxies 11 and 21 are each in two clusters.
HALOS = {"A": [1, 2, 3, 4, 5, 6], "B": [11, 12, 13, 14], "C": [31, 32], "D": [21, 22, 23]}
CLUSTERS = {"x": [2, 3, 4, 11, 12, 13], "y": [1, 21, 22], "z": [11, 14], "v": [21], "w": [91, 92]}
EXPECTED = {
    "shared": {"Ax": 1, "Bx": 1, "Dy": 1},
    "bcg": {"Ay": 1, "Bx": 1, "Dy": 1},
    "exclusive_shared": {"Ax": 1, "Bz": 1, "Dy": 1},
    "exclusive_bcg": {"Ay": 1, "Bx": 1, "Dv": 1},
    "proportional": {"Ax": 3 / 6, "Ay": 1 / 6, "Bx": 3 / 5, "Bz": 2 / 5, "Dy": 2 / 3, "Dv": 1 / 3},
    "random": dict.fromkeys(["Ax", "Ay", "Bx", "Bz", "Dy", "Dv"], 1 / 2),
}


@pytest.mark.parametrize("scheme", MATCHINGS)
def test_a_case_on_which_all_six_schemes_differ(scheme):
    assert chances(tables(HALOS, CLUSTERS), scheme) == pytest.approx(EXPECTED[scheme])


def test_probability_matrix_and_cost():
    simulation = load_simulation(*tables(HALOS, CLUSTERS))
    everything = np.ones(4, dtype=bool)
    matrix = probability_matrix(simulation, match(simulation, "proportional"), everything)
    assert matrix.toarray()[6] == pytest.approx([1 / 3, 0, 0, 1 / 6, 0, 0, 1 / 2])
    assert matrix.toarray()[2, 0] == 1
    assert matrix.sum(axis=1)[[2, 3, 4, 6]] == pytest.approx(1)
    bins = np.unique(simulation.richness, return_inverse=True)[1]  # richness 1, 2, 3 and 6
    assert matching_cost(simulation, match(simulation), bins) == pytest.approx([1, 0.5, 0, 0])
    assert matching_cost(simulation, match(simulation, "shared"), bins) == pytest.approx(
        [1, 1, 0, 1]
    )


def test_ties_break_as_documented():
    assert chances(tables({"A": [1, 2]}, {"x": [1], "y": [2, 9]})) == {"Ay": 1}
    assert chances(tables({"A": [1, 2]}, {"y": [1], "x": [2]})) == {"Ax": 1}
    assert chances(tables({"A": [1, 2]}, {10: [1], 9: [2]})) == {"A9": 1}
    rivals = {"B": [3, 4], "A": [1, 2]}, {"x": [1, 3]}
    assert chances(tables(*rivals, masses=[2e14, 1e14])) == {"Bx": 1}
    assert chances(tables(*rivals)) == {"Ax": 1}


def plain_matching(halos, clusters, bcg, exclusive):
    """Appendix B with sets and loops."""
    free, result = dict(clusters), {}
    for halo in sorted(halos, key=lambda name: (-len(halos[name]), name)):
        options = [
            (-len(set(galaxies) & set(halos[halo])), -len(galaxies), name)
            for name, galaxies in free.items()
            if set(galaxies) & set(halos[halo][:1] if bcg else halos[halo])
        ]
        if options:
            result[f"{halo}{min(options)[2]}"] = 1
            if exclusive:
                del free[min(options)[2]]
    return result


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_in_any_row_order_agree_with_plain_loops(seed, monkeypatch):
    monkeypatch.setattr(simulation_module, "_BATCH_ROWS", 50)
    rng = np.random.default_rng(seed)
    galaxies = 2**60 + np.arange(150) if seed % 2 else np.char.add("g", np.arange(150).astype(str))
    halos, clusters = (
        {f"{kind}{i}": list(rng.choice(galaxies, rng.integers(1, 9), False)) for i in range(40)}
        for kind in "hc"
    )
    shuffled = []
    for table in tables(halos, clusters):
        order = rng.permutation(len(next(iter(table.values()))))
        shuffled.append({name: np.array(column)[order] for name, column in table.items()})
    for scheme in ("shared", "bcg", "exclusive_shared", "exclusive_bcg"):
        expected = plain_matching(halos, clusters, "bcg" in scheme, "exclusive" in scheme)
        assert chances(shuffled, scheme) == expected


def test_drawn_matches_follow_their_chances():
    matrix = match(load_simulation(*tables(HALOS, CLUSTERS)), "proportional")
    rng = np.random.default_rng(1)
    drawn = np.array([draw_matches(matrix, rng) for _ in range(2000)])
    for halo, row in enumerate(matrix.toarray()):
        seen = Counter(drawn[:, halo])
        shares = [seen[cluster] / 2000 for cluster in [*range(5), UNMATCHED]]
        assert shares == pytest.approx([*row, 1 - row.sum()], abs=0.04)


def test_membership_probabilities_weigh_the_shared_galaxies():
    data = tables({"A": [1, 2, 3]}, {"x": [1, 2], "y": [3]})
    data[3]["pmem"] = [0.2, 0.3, 0.9]
    assert chances(data) == {"Ay": 1}


def test_padded_digits_match_when_one_file_is_read_as_integers(tmp_path):
    data = tables({"A": ["007", "008"]}, {"x": ["007", "field"]})
    for name, table in zip(TABLES, data, strict=True):
        write_table(tmp_path / f"{name}.csv", table)
    assert chances(find_tables(tmp_path)) == {"Ax": 1}


@pytest.mark.parametrize(
    ("name", "unit", "value"),
    [
        ("mass", "Msun/h", 7e13),
        ("mass", "1e10 Msun", 1e4),
        ("mass [Msun/h]", None, 7e13),
        ("mass_h", "Msun", 7e13),
        ("mass_h", "1e10 Msun/h", 7e3),
        ("mass", "dex(Msun)", 14),
    ],
)
def test_the_stated_unit_of_the_masses(name, unit, value):
    halos, *others = tables(HALOS, CLUSTERS)
    del halos["mass"]
    halos = Table({**halos, name: [value] * 4}, units={name: unit})
    assert load_simulation(halos, *others, h=0.7).mass == pytest.approx(1e14)


@pytest.mark.parametrize(("column", "value"), [("richness", 9999), ("richness", 8000), ("z", 9.99)])
def test_a_placeholder_in_a_simulation(column, value):
    data = tables(HALOS, CLUSTERS)
    data[1]["richness"] = [6, 3, 2, 4, 5]
    data[1][column][1] = value
    with pytest.raises(InputError, match=f"data row 2, column '{column}'"):
        load_simulation(*data)


def test_masses_in_h_units_need_h():
    data = tables(HALOS, CLUSTERS)
    data[0]["mass_h"] = data[0].pop("mass")
    assert load_simulation(*data, h=0.5).mass == pytest.approx(2e14)
    with pytest.raises(InputError, match="`h` is needed"):
        load_simulation(*data)


@pytest.mark.parametrize(
    ("table", "column", "row", "value", "message"),
    [
        (0, "id", 2, "A", "halo table has the duplicate ID A, in data rows 1 and 3"),
        (1, "id", 1, "x", "cluster table has the duplicate ID x"),
        (2, "halo_id", 4, "Q", "row 5 of the halo members names the unknown halo Q"),
        (3, "cluster_id", 0, "q", "unknown cluster q"),
        (2, "galaxy_id", 3, 2, "row 4 of the halo members is a duplicate.*galaxy 2 in halo A"),
        (3, "galaxy_id", 1, 2, "duplicate.*galaxy 2 in cluster x"),
        (2, "is_central", 1, 1, "Halo A has 2 central galaxies"),
        (2, "is_central", 1, 2, "not 1, 0, true or false"),
        (0, "mass", 1, 14.2, "row 2.*not its logarithm"),
        (1, "z", 0, -1.0, "row 1.*not a redshift"),
    ],
)
def test_bad_tables_name_the_cause(table, column, row, value, message):
    data = tables(HALOS, CLUSTERS)
    data[table][column][row] = value
    with pytest.raises(InputError, match=message):
        load_simulation(*data)


def test_schemes_that_cannot_run_say_why():
    data = tables(HALOS, CLUSTERS)
    del data[2]["is_central"]
    with pytest.raises(InputError, match="is_central"):
        chances(data, "bcg")
    with pytest.raises(InputError, match="Did you mean 'proportional'"):
        chances(data, "proportionate")

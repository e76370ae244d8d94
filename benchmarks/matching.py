"""Time halo-cluster matching against one sort and join of the two membership tables.

python benchmarks/matching.py [HALOS]
"""

import sys
import tracemalloc

import numpy as np
import pandas as pd
from timing import milliseconds

from cobaya_clusters.tools.calibration.matching import MATCHINGS, match
from cobaya_clusters.tools.calibration.tables import load_simulation

MEMBERS_PER_HALO = 50


def tables(halos, seed=1):
    """Four shuffled tables with scattered 62-bit IDs and about 50 galaxies to a halo.

    A cluster has 70% of one halo's galaxies and 20% of three neighbours'; 10% of the cluster
    members are field galaxies.
    """
    rng = np.random.default_rng(seed)
    members = halos * MEMBERS_PER_HALO
    share = rng.pareto(2.5, halos).clip(max=100) + 0.3
    host = np.concatenate(
        [np.arange(halos), rng.choice(halos, members - halos, p=share / share.sum())]
    )
    halo_id, cluster_id, galaxy_id = (rng.integers(2**62, size=n) for n in (halos, halos, members))
    cluster = (host + rng.choice(4, members, p=[0.8, 0.1, 0.05, 0.05])) % halos
    seen_id = np.where(rng.random(members) < 0.1, rng.integers(2**62, size=members), galaxy_id)
    z = rng.uniform(0.1, 0.3, halos)
    one, other = rng.permutation(members), rng.permutation(members)
    return (
        {"id": halo_id, "mass": 1e14 * share, "z": z},
        {"id": cluster_id, "z": z},
        {"halo_id": halo_id[host[one]], "galaxy_id": galaxy_id[one], "is_central": one < halos},
        {"cluster_id": cluster_id[cluster[other]], "galaxy_id": seen_id[other]},
    )


def join_numpy(data):
    """Sort both tables by galaxy, and pair each cluster member with its halo."""
    _, _, left, right = data
    one, other = np.argsort(left["galaxy_id"]), np.argsort(right["galaxy_id"])
    keys, sought = left["galaxy_id"][one], right["galaxy_id"][other]
    place = np.searchsorted(keys, sought).clip(max=len(keys) - 1)
    found = keys[place] == sought
    return left["halo_id"][one][place[found]], right["cluster_id"][other][found]


def join_pandas(data):
    left, right = (pd.DataFrame(table).sort_values("galaxy_id") for table in data[2:])
    return left.merge(right, on="galaxy_id")


def matching(data):
    """From columns in memory to the default matching, with every check of the input."""
    return match(load_simulation(*data))


def main(halos=100_000):
    small, large = tables(halos // 10), tables(halos)
    steps = {
        "matching": lambda _: matching(large),
        "a tenth of it": lambda _: matching(small),
        "NumPy's join": lambda _: join_numpy(large),
        "pandas' join": lambda _: join_pandas(large),
    }
    times = milliseconds(steps, rounds=5)
    print(f"{halos} halos, {halos * MEMBERS_PER_HALO} rows in each membership table")
    for name, each in times.items():
        print(f"{name}: {each:.0f} ms; matching takes {times['matching'] / each:.2f} times that")

    tracemalloc.start()
    simulation = load_simulation(*large)
    match(simulation)
    held = sum(column.nbytes for table in large for column in table.values())
    print(
        f"peak memory with the tables: {(tracemalloc.get_traced_memory()[1] + held) / 1e9:.2f} GB"
    )
    tracemalloc.stop()
    steps = {name: lambda _, name=name: match(simulation, name) for name in MATCHINGS}
    for name, each in milliseconds(steps, rounds=3).items():
        print(f"  {name}, once the tables are joined: {each:.0f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

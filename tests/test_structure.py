"""Imports point one way, and a wheel holds every package and file."""

import ast
import configparser
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
PACKAGE = REPOSITORY / "cobaya_clusters"
PHYSICS = (
    "__version__ aliases errors options parts numerics cosmology halos data selection statistics "
    "survey probes analysis"
)
TOOLS = (
    "inference cobaya_internals fast_camb chains components datasets tools cli planck_chains "
    "__main__"
)
LAYERS = [*PHYSICS.split(), *TOOLS.split()]


def imports():
    """(file, its layer, a layer or library that it imports), inside functions too."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level = getattr(node, "level", 0)
                folder = parts[: len(parts) - level] if level else ()
                for alias in node.names:
                    module = getattr(node, "module", None) or alias.name
                    target = (*folder, *module.split("."))[0]
                    if level or target not in sys.stdlib_module_names:
                        yield path, parts[0], target


def test_imports_point_one_way():
    inside = [each for each in imports() if each[2] in LAYERS]
    assert len(inside) > 500
    assert [each for each in inside if LAYERS.index(each[2]) > LAYERS.index(each[1])] == []


def test_the_physics_does_not_import_cobaya():
    users = {layer for _, layer, target in imports() if target == "cobaya"}
    assert "components" in users
    assert users.isdisjoint(PHYSICS.split())


def test_a_chain_loads_no_plotting_or_table_library():
    code = (
        "import sys; from cobaya_clusters import ClusterCounts, FastCAMB, HaloMassFunction;"
        "sys.exit(' '.join({'astropy', 'matplotlib', 'sacc', 'healpy'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_setup_lists_every_kind_of_file():
    setup = configparser.ConfigParser()
    setup.read(REPOSITORY / "setup.cfg")
    files = [path for path in PACKAGE.rglob("*.*") if "__pycache__" not in path.parts]
    patterns = ["*.py", *setup["options.package_data"]["*"].split(", ")]
    assert [path for path in files if not any(map(path.match, patterns))] == []

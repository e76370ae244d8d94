"""Run every benchmark, each in a process of its own.

pip install -e ".[benchmark]" && python benchmarks/run.py

Any arguments go to planck.py, which needs the Planck data in $COBAYA_PACKAGES_PATH.
"""

import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

SCRIPTS = (
    "peers",
    "follow_up",
    "lensing",
    "clustering",
    "steps",
    "fast_camb",
    "sampler",
    "interfaces",
    "forecast",
    "planck",
    "sz_surveys",
    "catalog",
    "matching",
)


def main() -> int:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("camb", "cobaya", "numpy"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {libraries}")
    failures = 0
    for name in SCRIPTS:
        print(f"\n== {name}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        arguments = sys.argv[1:] if name == "planck" else []
        failures += subprocess.call([sys.executable, script, *arguments]) != 0
    return failures


if __name__ == "__main__":
    sys.exit(main())

"""The examples are installed as a package of their own, which `find:` cannot express."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["cobaya_clusters*"]), "cobaya_clusters_examples"],
    package_dir={"cobaya_clusters_examples": "yaml_examples"},
)

"""For tools that expect a setup script; the metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["mpido", "mpido.*"]), "mpido.meshes"],
    package_dir={"mpido": "mpido", "mpido.meshes": "meshes"},
)

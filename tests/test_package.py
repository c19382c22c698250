"""What an installed copy needs is in the wheel."""

import shutil
import sys
import zipfile

from support import ROOT, call


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    source = tmp_path / "source"
    for folder in ("mpido", "meshes"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    wanted = {p.relative_to(source).as_posix() for p in source.glob("*/**/*.*") if p.suffix != ".md"}
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source)
    held = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    assert {name if name.startswith("mpido/") else f"mpido/{name}" for name in wanted} <= held

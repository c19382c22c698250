"""A run's own copies of its models' files, so that it can be taken up again wherever the project has gone."""

import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpido.errors import InputError
from mpido.mesh.outlines import built_in_outlines
from mpido.observations.wildcards import matching_files
from mpido.storage.checksums import checksum
from mpido.storage.folder import Folder
from mpido.storage.formats import damaged, writing
from mpido.storage.manifest import CaseRecord

FILE_KEYS = ("outline", "mesh", "relief", "depth", "mask", "coasts", "file", "parent", "path", "state")
LARGEST_COPY = 200_000_000  # bytes, of the files that one name stands for


def _mapped(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    """Return a case's tables with `change` made to each text that may name one of a model's files."""
    if isinstance(value, dict) and key not in ("observations", "parameters", "constants"):
        return {name: _mapped(inner, change, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(inner, change, key) for inner in value]
    is_built_in = key == "outline" and str(value).lower() in built_in_outlines()
    return change(value) if isinstance(value, str) and key in FILE_KEYS and not is_built_in else value


def _files(path: Path) -> list[Path]:
    with suppress(InputError, OSError):
        return [file for file in matching_files(path) if file.is_file()]
    return []


def _digest(files: list[Path]) -> str:
    return f"{zlib.crc32(' '.join(file.name + checksum(file) for file in files).encode()):08x}"


def model_files(case: CaseRecord) -> dict[str, list[Path]]:
    """Return the files of a case's models, by their names in its tables."""
    found: dict[str, list[Path]] = {}

    def note(name: str) -> str:
        found[name] = _files(Path(case.folder) / Path(name).expanduser())
        return name

    _mapped(case.tables, note)
    return {name: files for name, files in found.items() if files}


def own_results(folder: Folder, case: CaseRecord) -> dict[str, str]:
    """Return a run's copy of the earlier results that it started from and has replaced, if it has one."""
    results = folder.results.resolve()
    return {name: copy for name, copy in case.inputs.items() if Path(case.folder, name).resolve() == results}


def with_copies(folder: Folder, case: CaseRecord) -> CaseRecord:
    """Copy a case's files into a run's folder, unless it names copies of them or they are too large."""
    inputs = dict(case.inputs)
    for name, files in model_files(case).items():
        if name in inputs or sum(file.stat().st_size for file in files) > LARGEST_COPY:
            continue
        path, digest = Path(case.folder) / Path(name).expanduser(), _digest(files)
        # The deepest folder above any wildcard.
        root = next(above for above in path.parents if all(file.is_relative_to(above) for file in files))
        inputs[name] = f"{digest}/{path.relative_to(root).as_posix()}"
        if _digest(_files(folder.inputs / inputs[name])) != digest:
            with writing(folder.inputs):
                for file in files:
                    copy = folder.inputs / digest / file.relative_to(root)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.unlink(missing_ok=True)  # an earlier run may share it
                    shutil.copyfile(file, copy)
    return case._replace(inputs=inputs)


def check_copies(folder: Folder, case: CaseRecord) -> None:
    for copy in case.inputs.values():
        if _digest(_files(folder.inputs / copy)) != copy.split("/")[0]:
            raise damaged(folder.inputs / copy)


def relocated(folder: Folder, case: CaseRecord) -> CaseRecord:
    """Return a stored case that reads the run's copies, and its other files from where the project now is."""
    copies = {name: str((folder.inputs / copy).absolute()) for name, copy in case.inputs.items()}
    home, name = Path(case.folder), Path(case.name).name
    if not home.is_dir():
        near = (folder.path.resolve(), *folder.path.resolve().parents)
        places = (above.joinpath(*home.parts[k:]) for above in near for k in range(len(home.parts), 0, -1))
        home = next((place for place in places if (place / name).is_file()), Path.cwd())
    return case._replace(tables=_mapped(case.tables, lambda text: copies.get(text, text)), folder=str(home))

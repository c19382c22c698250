"""What an ocean needs before its formulas are filled in: its mesh, and its tides' phases."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from mpido.errors import InputError
from mpido.formulas.formula import Formula
from mpido.mesh.settings import MeshSettings
from mpido.models.angles import RADIUS, with_components
from mpido.models.domain import GridSettings
from mpido.models.model import Model
from mpido.models.phases import Phase
from mpido.settings.mistakes import Mistake

if TYPE_CHECKING:
    from mpido.mesh.map_projection import MapProjection
    from mpido.mesh.mesh import Mesh
    from mpido.models.ocean.model import OceanModel


@lru_cache(maxsize=8)
def _mesh(source: MeshSettings | Path, like: "MapProjection | None", modified: tuple[float, ...]) -> "Mesh":
    from mpido.mesh import build_mesh, read_mesh

    return read_mesh(source) if isinstance(source, Path) else build_mesh(source, like)


def with_mesh(model: "OceanModel", folder: Path, first: Model | None) -> "OceanModel":
    """Return the model with its mesh, on the map of the case's `first` model, and the grid that follows."""
    assert model.mesh
    source = model.mesh if isinstance(model.mesh, Path) else model.mesh.relative_to(folder)
    files = (
        [source] if isinstance(source, Path) else [source.relief, source.depth, source.mask, *source.coasts]
    )
    modified = tuple(Path(str(file)).stat().st_mtime for file in files if Path(str(file)).is_file())
    like = first.map_projection if first else None
    try:
        mesh = like if like and getattr(first, "mesh", None) == model.mesh else _mesh(source, like, modified)
    except InputError as error:
        raise Mistake(("mesh",), str(error)) from None
    if first and (not like or like.projection != mesh.projection):
        cause = "all candidates must share one map: give them the same box, or the same file"
        raise Mistake(("mesh",), cause)
    if min(mesh.shape) < 4:
        raise Mistake(("mesh",), "it has fewer than 4 cells across: lower grid.spacing")
    model = model.model_copy(update={"grid": GridSettings(size=mesh.extent, spacing=mesh.spacing)})
    model._map_projection = mesh
    return model


def with_phases(model: "OceanModel", values: Mapping[str, Formula]) -> "OceanModel":
    """Return the model with each uncertain tidal phase, and its amplitude, defined by two components."""
    partners: dict[str, list[frozenset[str]]] = {}
    for side in model.sides.values():
        for part in (part for tide in side.tides.values() for part in tide.parts.values()):
            phase, amplitude = part.phase.substitute(values), part.amplitude.substitute(values)
            uncertain = phase.names & model.uncertain.keys()
            lags = [name for name in uncertain if phase.derivative(name).constant in (1, -1)]
            if len(lags) == 1:
                partners.setdefault(lags[0], []).append(amplitude.names.intersection(model.uncertain))
    priors = {name: prior.distribution for name, prior in model.uncertain.items()}
    phases = []
    for name, (first, *others) in sorted(partners.items()):
        shared = any(first & own for other, sets in partners.items() if other != name for own in sets)
        has_one_amplitude = len(first) == 1 and all(own == first for own in others)
        if has_one_amplitude and not shared and not first & partners.keys():
            phases.append(Phase(name, priors[name], min(first), priors[min(first)]))
        else:
            phases.append(Phase(name, priors[name], None, RADIUS))
    return with_components(model, phases) if phases else model

"""An ocean as the filter for maps sees it: its random processes, and its linear waves at its mean depth."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.discretisation.grid import FACES, Stagger
from mpido.discretisation.stencil import Stencil
from mpido.discretisation.terms import Equations, Linear
from mpido.dynamics.plane_waves import ErrorProcess, PlaneWaves
from mpido.formulas import Formula
from mpido.models.ocean.basin import Basin
from mpido.models.ocean.model import OceanModel
from mpido.models.ocean.momentum import Flow, rotation, stress_weights
from mpido.models.ocean.settings import AUTO, DAY, GRAVITY, RandomProcess
from mpido.models.ocean.waters import depth_of, geography, wet_cells
from mpido.settings.sections import ZERO

NEVER = 1e4 * DAY
PLACES = 200  # at which coefficients are averaged
GUESSED_AS = {"level": "sea_level", "inertial": "current"}


class Unknown(NamedTuple):
    """A random process. Besides a user's kinds, it may add to the `level`, or be an `inertial` current."""

    kind: str
    settings: RandomProcess
    fields: list[list[str]]
    guesses: Mapping[str, float] = {}
    is_stated: bool = True  # or it is the filter's own


def unknowns(model: OceanModel) -> Iterator[tuple[str, Unknown]]:
    """Yield the model's random processes, and then those that stand for its own error."""
    stated, mapped = model.ocean.random, model.mapped
    for name, process in stated.items():
        yield name, Unknown(process.kind, process, np.reshape(process.variables(name), (2, -1)).tolist())
    if not model.filter.process_noise:
        return
    aperiodic = {process.kind for process in stated.values() if not process.period}
    fine = {"length": 2 * model.domain.width}
    wanted: list[tuple[str, str, dict[str, float]]] = [("stress", "stress", {})] * ("stress" not in aperiodic)
    for kind, prefix in [("current", "")] * ("u" in mapped) + [("level", "eta_")] * ("eta" in mapped):
        wanted += [(kind, f"{prefix}bias", {"memory": 30 * DAY})] * (kind not in aperiodic)
        wanted += [(kind, f"{prefix}misfit", {"memory": 4.0, "onset": 1.0} | fine)]
    wanted += [("inertial", "inertial", {"memory": DAY / 2} | fine)] * ("u" in mapped)
    for kind, name, guesses in wanted:
        components, stages = (
            ["eta"] if kind == "level" else ["u", "v"],
            ("", "_aim")[: 1 + ("onset" in guesses)],
        )
        # No name in a case has a dot.
        fields = [[f"model.{name}_{component}{stage}" for stage in stages] for component in components]
        settings = RandomProcess.model_validate({"kind": GUESSED_AS.get(kind, kind), "memory": AUTO})
        yield f"model_{name}", Unknown(kind, settings, fields, guesses, is_stated=False)


def process_fields(basin: Basin, flow: Flow, model: OceanModel) -> Equations:
    """Return the processes' fields, and how they push the flow. The filter says how they fade."""
    out = Equations()
    for _, unknown in unknowns(model):
        for axis, names in enumerate(unknown.fields):
            stagger, free = (
                (Stagger.CENTRE, basin.wet)
                if unknown.kind == "level"
                else (FACES[axis], basin.beside_water[axis])
            )
            size = model.guessed(unknown.settings)["size"]
            fields = (basin.field(name, stagger, free.astype(float), size) for name in names)
            out.fields += [field._replace(hidden=not unknown.is_stated) for field in fields]
            if unknown.kind == "stress":
                push = stress_weights(basin, axis, model.ocean.density) * Stencil.of(basin.grid, names[0])
                out.terms.append(Linear(flow[axis].name, push, oscillates=True))
        if unknown.kind == "inertial":
            out += rotation(basin, out.fields[-2:], model.ocean.coriolis)
        if period := unknown.settings.period:
            out.paces.append(2 * np.pi / period)
    return out


def plane_waves(model: OceanModel, equations: Equations) -> PlaneWaves:
    ocean, wet = model.ocean, wet_cells(model)
    cells = np.argwhere(wet)
    places = _places(
        model, (cells[:: len(cells) // PLACES + 1] + 0.5) * model.domain.width + model.domain.origin
    )

    def coriolis(parameters: Mapping[str, float], positions: Array | None) -> Array:
        if positions is None:
            return np.array(np.mean(ocean.coriolis.evaluate({**places, **parameters})))
        return np.broadcast_to(
            ocean.coriolis.evaluate({**_places(model, positions), **parameters}), len(positions)
        )

    flow = ocean.variables[: 2 + ocean.has_surface]
    processes = [_process(model, name, own, np.median(places["depth"])) for name, own in unknowns(model)]
    has_start = model.prior_kind == "file" or any(own not in (ZERO, None) for _, own in ocean.initial)
    is_forced = has_start or bool(equations.forcings or equations.imposed)
    is_pointwise = not is_forced and _is_uniform_slab(model, places["depth"])
    return PlaneWaves(
        flow,
        partial(_rates, model, places),
        processes,
        wet,
        is_forced,
        is_pointwise,
        coriolis,
        ocean.layer != "rigid_lid",
    )


def _places(model: OceanModel, positions: Array) -> dict[str, Array]:
    """Return what formulas may know of some positions."""
    x, y = positions.T
    return {"x": x, "y": y, "t": np.zeros(1), "depth": depth_of(model, x, y), **geography(model, x, y)}


def _is_uniform_slab(model: OceanModel, depths: Array) -> bool:
    """Say whether only rotation and a linear drag act, and the drag is the same everywhere."""
    ocean, drag = model.ocean, model.ocean.drag
    others = [ocean.viscosity, drag.quadratic, drag.manning, *([drag.linear] if np.ptp(depths) else [])]
    is_alone = ocean.layer == "slab" and not ocean.advection and all(own.constant == 0 for own in others)
    return (
        is_alone
        and "t" not in ocean.coriolis.names
        and drag.rate.names | drag.linear.names <= {*model.uncertain}
    )


def _process(model: OceanModel, name: str, unknown: Unknown, depth: float) -> ErrorProcess:
    settings, count = unknown.settings, 2 + model.ocean.has_surface
    onto = np.eye(count)[:, [2] if unknown.kind == "level" else [0, 1]]
    push, shows = (
        (onto / (model.ocean.density * depth), 0 * onto) if unknown.kind == "stress" else (0 * onto, onto)
    )
    push[0] *= model.ocean.layer != "rigid_lid"  # whose pressure takes up any push along the wave
    guesses = {**model.guessed(settings), **unknown.guesses}
    guesses["memory"] = min(guesses["memory"], NEVER)
    learned = frozenset(key for key in guesses if getattr(settings, key, AUTO) == AUTO)
    frequency = 2 * np.pi / settings.period if settings.period else 0.0
    return ErrorProcess(
        name, unknown.fields, push, shows, guesses, learned, frequency, unknown.kind == "inertial"
    )


def _rates(
    model: OceanModel, places: Mapping[str, Array], wavenumbers: Array, parameters: Mapping[str, float]
) -> Array:
    ocean, depth = model.ocean, np.median(places["depth"])

    def mean(formula: Formula) -> float:
        return float(np.mean(formula.evaluate({**places, **parameters})))

    drag, viscosity = ocean.drag, mean(ocean.viscosity)
    roughness = mean(drag.quadratic) + GRAVITY * mean(drag.manning) ** 2 / depth ** (1 / 3)
    decay = mean(drag.rate) + (mean(drag.linear) + 1.5 * ocean.speed * roughness) / depth
    if not (viscosity or ocean.has_surface):
        wavenumbers = wavenumbers[:1]
    rates = np.zeros((len(wavenumbers), *[2 + ocean.has_surface] * 2))
    rates[:, 0, 0] = rates[:, 1, 1] = -max(decay, 0) - max(viscosity, 0) * wavenumbers**2
    if ocean.layer != "rigid_lid":
        rates[:, 0, 1] = mean(ocean.coriolis)
        rates[:, 1, 0] = -rates[:, 0, 1]
    if ocean.has_surface:
        buoyancy = mean(ocean.reduced_gravity) / GRAVITY if ocean.reduced_gravity else 1.0
        rates[:, 0, 2], rates[:, 2, 0] = GRAVITY * wavenumbers, -buoyancy * depth * wavenumbers
    return rates

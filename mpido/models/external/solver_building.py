"""From the settings of a `[solver]` to its dynamics, and a trial of its command."""

import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mpido.arrays import Array
from mpido.dynamics.interface import Dynamics
from mpido.dynamics.member_files import Generation
from mpido.errors import DAMAGE, InputError
from mpido.io.files import atomically
from mpido.models.equations.solver import Solver
from mpido.models.equations.system import System
from mpido.models.equations.traits import run_trial
from mpido.models.external.member_runs import Leg, MemberRuns
from mpido.models.external.program import Program
from mpido.models.external.restart_file import RestartFormat
from mpido.models.external.solver_dynamics import FieldProgramDynamics, VectorProgramDynamics, field_scale
from mpido.models.external.space import FileSpace
from mpido.models.model import Workplace
from mpido.parallel.communicator import SOLO, Communicator, communicator_of
from mpido.settings.mistakes import Mistake

if TYPE_CHECKING:
    from mpi4py import MPI

    from mpido.models.external.solver_model import SolverModel

SHOWN_LINES = 15  # of a failed trial's output


def restart_format(model: "SolverModel") -> RestartFormat:
    if not model.geometry:
        return RestartFormat(model.vectors, model.bounds)
    space = FileSpace(model.geometry, model.map_projection, dict.fromkeys(model.variables, 1.0))
    return RestartFormat(space, model.bounds)


def first_state(model: "SolverModel") -> Array:
    """Return the row of `solver.state`. Raises Mistake."""
    try:
        row = restart_format(model).read(model.solver.state)
    except DAMAGE as error:
        raise Mistake(("solver", "state"), f"its variables cannot be read as numbers ({error})") from None
    if not (len(row) and np.isfinite(row).all()):
        raise Mistake(("solver", "state"), "some of the values that readings may correct are missing, or NaN")
    return row


def _member_runs(model: "SolverModel", workplace: Workplace, ranks: Communicator) -> MemberRuns:
    program = Program(model.solver, model._folder, workplace.must_stop)
    folder = workplace.folder or Path(tempfile.gettempdir(), f"mpido-solver-{ranks.once(_unique_name)}")
    return MemberRuns(program, restart_format(model), folder, ranks, not model.is_local)


def _unique_name() -> str:
    return f"{np.random.SeedSequence().entropy:x}"


def build_dynamics(model: "SolverModel", comm: "MPI.Comm", workplace: Workplace) -> Dynamics:
    runs, first = _member_runs(model, workplace, communicator_of(comm)), first_state(model)
    if not (geometry := model.geometry):
        return VectorProgramDynamics(runs, _as_system(model, runs, first, workplace))
    scales = {}
    for name, part in FileSpace(geometry, None, dict.fromkeys(model.variables, 1.0)).parts.items():
        field = geometry.fields[name]
        scales[name] = model.solver.scales.get(field.label, 0) * field.scale or field_scale(name, first[part])
    space = FileSpace(geometry, model.map_projection, scales, runs.ranks)
    parameters, time_scale = tuple(model.uncertain), model.typical_time.length
    return FieldProgramDynamics(runs, space, first, scales, model.known, parameters, time_scale)


def _as_system(model: "SolverModel", runs: MemberRuns, first: Array, workplace: Workplace) -> Solver:
    """As for any `System`, a trial run tells whether the first state is taken as given, or is spun up."""
    stated = np.repeat([model.solver.scales.get(name, np.nan) for name in model.variables], model.points)
    system = System(
        initial=first,
        variables=model.variables,
        step=runs.carry,
        scale=np.nan_to_num(stated, nan=1.0),
        time_scale=model.typical_time.length,
    )
    solver = Solver(system, model.known, list(model.uncertain))
    if model.prior.kind == "given" or not model._states_prior:
        trial = _trial(model, solver, runs, workplace.folder and workplace.folder / "trial.json")
        runs.earlier_failures = Counter(trial["failures"])
        model._is_given |= not trial["is_chaotic"]
        if model._is_given:
            peaks = np.repeat([peak or 1.0 for peak in trial["peaks"]], model.points)
            solver.system = replace(system, scale=np.where(np.isnan(stated), peaks, stated))
    return solver


def _trial(model: "SolverModel", solver: Solver, runs: MemberRuns, path: Path | None) -> dict:
    """Run the trial to its end, whatever the signals, and keep what it finds for when the run is resumed."""

    def stored() -> dict | None:
        try:
            return json.loads(path.read_text("utf-8")) if path else None
        except (OSError, ValueError):
            return None

    if found := runs.ranks.once(stored):
        return found
    must_stop, runs.program.must_stop = runs.program.must_stop, lambda: False
    typical = np.array([[model.typical_parameters[name] for name in model.uncertain]])
    trial = run_trial(solver, typical, model._start)
    runs.program.must_stop = must_stop
    generations = [runs.earlier_failures, *(own.failures for own in runs.files.generations.values())]
    peaks = trial.peaks.reshape(len(model.variables), -1).max(axis=1)
    found = {"is_chaotic": trial.is_chaotic, "peaks": peaks.tolist(), "failures": generations[-1]}
    runs.files.clear()
    if path and runs.ranks.rank == 0:
        with atomically(path) as draft:
            draft.write_text(json.dumps(found), "utf-8")
    return found


def try_once(model: "SolverModel", start: float, end: float) -> float:
    """Return the seconds of a call on the first state, with typical parameters. Raises InputError."""
    # Here, and not in the system's folder for such files, which a job step on another node could not see.
    with tempfile.TemporaryDirectory(prefix=".mpido-check-", dir=Path.cwd()) as scratch:
        runs = _member_runs(model, Workplace(Path(scratch)), SOLO)
        runs.must_write = True
        leg = Leg(0, model.solver.state, first_state(model), model.typical_parameters, start, end)
        try:
            call, *_ = runs.attempt(leg, Generation(Path(scratch), 1, Counter()))
        finally:
            runs.program.close()
    if call.fault:
        lines = call.output.splitlines()[-SHOWN_LINES:]
        output = "".join(f"\n    {line[:300]}" for line in lines) or " nothing"
        raise InputError(f"the solver {call.fault}.\nThe command was: {call.command}\nIt printed:{output}")
    return call.seconds

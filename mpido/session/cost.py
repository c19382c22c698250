"""What a case will cost in time and memory, from its settings alone. Nothing here starts MPI.

The constants are rough. `benchmarks/large_domain.py` prints their estimates beside what it measures.
"""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mpido.arrays import KEPT_BYTES
from mpido.case.case import Case
from mpido.discretisation.splitting import choose_split
from mpido.errors import InputError
from mpido.models.model import Model
from mpido.models.resolving import check_pace
from mpido.parallel.installed import require_mpi, require_petsc
from mpido.parallel.load_balance import group_sizes
from mpido.parallel.machine import gigabytes
from mpido.session.mapped_cycles import map_stride
from mpido.settings.mistakes import Mistake, dotted

if TYPE_CHECKING:
    from mpido.assimilation.schedule import Schedule

START_UP_BYTES = 300e6  # of a rank: Python, MPI and the libraries
GRID_BYTES = 900.0  # a cell: masks, stencils and the pressure solver
COPIES, LARGE_COPIES = 8, 4  # of the rows during a step, and of rows so large that no scratch is kept
ROW_SECONDS, PAIR_SECONDS, SAMPLE_SECONDS = 2.5e-8, 1.5e-9, 2e-10  # a step, for each value
TRANSFORM_SECONDS, DISSECTION_SECONDS, TRANSFORM_CELLS = 1e-8, 3e-8, 1_000_000  # a cell and pressure solve
STEP_SECONDS = 1e-3
SKEWED = 0.2  # of the steps on a grid, which take third moments
FILTER_SECONDS = 3e-7  # a sample and pair of modes
LOCAL_CYCLE_SECONDS = 5e-3
LOCAL_ENTRY_SECONDS, LOCAL_READING_SECONDS = 1.5e-9, 2e-8  # in a cycle, for each pair of rows
LOCAL_COPIES = 12  # more of the rows, for the members' stages or the nodes' transforms
LOOK_UP_SECONDS, MAP_SECONDS = 0.03, 5e-7  # for a stored member: a cycle, and a value of a map
MISFIT_SECONDS = 3e-4  # a reading
MAP_READING_SECONDS, MAP_ENTRY_SECONDS = 2e-4, 3e-6  # the latter in a cycle
MAP_PASSES = 4  # the times that the model covers the run
SPIN_UP_SCALES = 25.0  # on the model's own grid, or their worth on coarser ones
EFFICIENCY = 0.7  # of ranks that share a grid
LONGEST_GAP, LONGEST_LEAD_IN = 1e6, 1e4  # in time scales


class Estimate(NamedTuple):
    seconds: float
    rank_bytes: list[float]  # the peak of each rank
    sizes: list[int]  # of the groups
    disk_bytes: float

    def __str__(self) -> str:
        groups = " + ".join(map(str, self.sizes[:12])) + " + ..." * (len(self.sizes) > 12)
        layout = f" ({groups})" if 1 < len(self.sizes) < len(self.rank_bytes) else ""
        time = timedelta(seconds=round(min(self.seconds + 1, 1e12)))
        return (
            f"On {len(self.rank_bytes)} rank(s){layout}, expect roughly {time}, "
            f"{gigabytes(max(self.rank_bytes))} of memory a rank and {gigabytes(self.disk_bytes)} on disk."
        )


def _entries(model: Model) -> int:
    if model.method == "stored":
        return 1
    return model.points * (len(model.variables) + model.workload().hidden_fields)


def _rows(model: Model) -> int:
    if model.is_local:
        return model.ensemble_size
    rank = model.most_modes if model.do.tolerance else model.do.modes
    return 1 + min(rank, _entries(model) + len(model.uncertain))


def cells(model: Model) -> int:
    return model.points if model.domain else 1


def time_step(model: Model) -> float:
    return min(model.workload().step, model.max_step or math.inf)


def _row_seconds(model: Model) -> float:
    """Return the time of one step for one row."""
    pressure = TRANSFORM_SECONDS if cells(model) <= TRANSFORM_CELLS else DISSECTION_SECONDS
    return ROW_SECONDS * _entries(model) + model.workload().pressure_solves * pressure * cells(model)


def step_seconds(model: Model) -> float:
    rows, curved = _rows(model), model.has_third_moments
    if model.takes_maps:
        return MAP_PASSES * (STEP_SECONDS + _row_seconds(model))
    if model.is_local:  # the DO equations take a member on either side of the mean
        return STEP_SECONDS + rows * (2 if model.method == "do" else 1) * _row_seconds(model)
    pairs = (PAIR_SECONDS * _entries(model) + SAMPLE_SECONDS * model.samples * rows) * rows**2
    return (
        STEP_SECONDS
        + rows * _row_seconds(model)
        + pairs * ((SKEWED if model.domain else 1) if curved else 1 / rows)
    )


def candidate_costs(case: Case) -> dict[str, float]:
    """Return the seconds that each chosen candidate takes for a unit of time."""
    return {name: step_seconds(model) / time_step(model) for name, model in case.running.items()}


def run_seconds(model: Model, span: float, cycles: int, readings: int) -> float:
    """Return one rank's time for one candidate."""
    if model.method == "stored":
        maps = min(cycles, model.most_maps) * model.map_values
        return (
            LOOK_UP_SECONDS * cycles + MAP_SECONDS * maps
        ) * model.ensemble_size + MISFIT_SECONDS * readings
    prior, spin_up = model.prior, 0.0
    if model.prior_kind == "spun_up":
        usual = model.usual_spin_up * model.typical_time.length
        given = usual if prior.spin_up is None else prior.spin_up + (prior.window or 0)
        members = _rows(model) if model.is_local else prior.members
        spin_up = min(given, SPIN_UP_SCALES * model.typical_time.length) * members * _row_seconds(model)
    filtering = cycles * FILTER_SECONDS * model.samples * _rows(model) ** 2
    if model.takes_maps:
        filtering = MAP_READING_SECONDS * readings + MAP_ENTRY_SECONDS * cycles * _entries(model)
    elif model.is_local:
        work = cycles * LOCAL_ENTRY_SECONDS * _entries(model) + LOCAL_READING_SECONDS * readings
        filtering = cycles * LOCAL_CYCLE_SECONDS + work * _rows(model) ** 2
    return (spin_up + (span + prior.settle) * step_seconds(model)) / time_step(model) + filtering


def _memory(model: Model, ranks: int = 1) -> tuple[float, float]:
    """Return the bytes that a candidate keeps, and those that it takes for a while on top."""
    if model.method == "stored":  # its mask and a few blocks, and for a while one time's maps
        return 2.0 * model.points * len(model.variables) + 5e7, 16.0 * model.points + 60.0 * model.map_values
    row, prior, load = 8.0 * _entries(model), model.prior, model.workload()
    copies, shapes = COPIES + load.stages, load.perturbations * load.noisy_fields
    if model.is_local:
        kept = GRID_BYTES * cells(model) + row * copies * _rows(model)
        return kept, row * max(LOCAL_COPIES * _rows(model), 2 * shapes)
    noise = model.filter.noise_shapes * model.filter.process_noise * load.noisy_fields
    if row * _rows(model) > KEPT_BYTES * ranks:
        copies = LARGE_COPIES + load.stages
    kept = GRID_BYTES * cells(model) + row * (copies * _rows(model) + noise)
    shots = (load.snapshots + load.stages) * prior.members * (model.prior_kind == "spun_up")
    samples = 8.0 * model.samples * (COPIES * _rows(model) + model.filter.max_components)
    making_prior = GRID_BYTES * cells(model) + row * max(2 * shapes, 1.3 * shots, 2 * noise + _rows(model))
    return kept, samples + max(making_prior - kept, 0)


def _sizes(case: Case, ranks: int) -> list[int]:
    return group_sizes(ranks, list(candidate_costs(case).values()))


def peak_bytes(case: Case, ranks: int) -> list[float]:
    """Return the most memory that each rank will hold."""
    models = case.running.values()
    if ranks < len(models):  # each rank serves its share, and one more at each end of that
        memory = [_memory(model) for model in models]
        served = sorted(kept for kept, _ in memory)[-(math.ceil(len(memory) / ranks) + 2) :]
        return [START_UP_BYTES + sum(served) + max(extra for _, extra in memory)] * ranks
    sizes = _sizes(case, ranks)
    memory = [_memory(model, size) for model, size in zip(models, sizes, strict=True)]
    return np.repeat(START_UP_BYTES + np.sum(memory, axis=1) / sizes, sizes).tolist()


def check_fit(case: Case, ranks: int) -> None:
    """Refuse more ranks than the grids or the samples can be split over, and what is not installed."""
    sizes, models = _sizes(case, ranks), case.running.values()
    truth = [(case.truth, sizes[len(models) % len(sizes)])] * case.is_twin
    for model, size in [*zip(models, sizes, strict=False), *truth]:
        if model.domain:
            require_petsc()
            choose_split(model.domain.cells, size)
        if size > model.samples:
            raise InputError(f"{size} ranks cannot share {model.samples} samples: use fewer ranks")
    if ranks > 1:
        require_mpi(f"-n {ranks}")


def fits(case: Case, ranks: int) -> bool:
    try:
        check_fit(case, ranks)
    except InputError:
        return False
    return True


def cores_per_rank(case: Case) -> int:
    """Return the cores that a rank needs, with those of a parallel solver."""
    return max((model.cores_per_rank for model in case.solvers.values()), default=1)


def most_ranks(case: Case, cores: int) -> int:
    """Return the most ranks, up to one a core, that the case can be split over."""
    cores //= cores_per_rank(case)
    return next((ranks for ranks in range(cores, 1, -1) if fits(case, ranks)), 1)


def check_gaps(case: Case, schedule: "Schedule") -> None:
    """Refuse a stretch without readings that is so long that its times must be a mistake."""
    scale, times = min(model.typical_time.length for model in case.running.values()), schedule.times
    gaps, limits = np.diff(times, prepend=case.settings.time.start), np.full(len(times), LONGEST_GAP * scale)
    if len(times) > 1:  # far longer than the record itself
        limits[0] = np.clip(100 * np.ptp(times), LONGEST_LEAD_IN * scale, limits[0])
    if len(times) > 4 and all(case.candidates[name].prior_kind == "given" for name in case.chosen):
        is_stated = "start" in case.settings.time.model_fields_set  # or years would be run from year 0
        limits[0] = limits[0] if is_stated else min(limits[0], 10 * np.ptp(times))
    for cycle in np.flatnonzero(gaps > limits)[:1]:
        label, row = schedule.frame.label, schedule.starts[cycle]
        place = schedule.readings.origin(row) if row < len(schedule.readings) else case.name
        before = f"the time before, {label(times[cycle - 1])}"
        advice = "correct the time, or set time_scale"
        if cycle == 0:
            before = f"time.start, {label(times[0] - gaps[0])}"
            advice = "set time.start near the first reading"
        raise InputError(
            f"{place}: the gap between {before}, and {label(times[cycle])} is {gaps[cycle] / scale:.3g} "
            f"times the model's time scale, too long to cross; {advice}"
        )
    try:
        for model in case.running.values():
            check_pace(model, times[-1] - case.settings.time.start)
    except Mistake as mistake:
        raise InputError(f"{case.name}: {dotted(mistake.args[0])}: {mistake.args[1]}") from None


def estimate(case: Case, schedule: "Schedule", ranks: int, calls: Mapping[str, float] = {}) -> Estimate:
    """Return the wall time, memory and disk that a run on so many ranks is likely to take.

    `calls` are the seconds that candidates' own solvers take for a member and a cycle.
    """
    models, sizes = case.running.values(), _sizes(case, ranks)
    span, cycles = float(schedule.times[-1]) - case.settings.time.start, len(schedule.times)
    alone = [
        run_seconds(model, span, cycles, len(schedule.readings))
        + calls.get(name, 0.0) * model.ensemble_size * cycles
        for name, model in case.running.items()
    ]
    shared = (seconds / max(size * EFFICIENCY, 1) for seconds, size in zip(alone, sizes, strict=False))
    # Each cycle's means and spreads are stored twice, in single precision, beside a few checkpoints.
    maps = sum(m.map_values * math.ceil(cycles / map_stride(m, cycles, case.settings.maps)) for m in models)
    disk = 16 * (1 + 1 / len(models)) * maps + sum(48 * _entries(m) * _rows(m) for m in models)
    return Estimate(max(sum(alone) / ranks, *shared), peak_bytes(case, ranks), sizes, disk)

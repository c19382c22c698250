"""Five steps, an analysis and a checkpoint of the Mediterranean with 20 modes, and of a tenth of it.

python benchmarks/large_domain.py [LAYER:SPACING:RANKS...]

Times are CPU seconds of the slowest rank.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mpido.assimilation.schedule import plan_schedule
from mpido.case.case import Case
from mpido.parallel.launch import launcher_rank, local_launch
from mpido.session.cost import peak_bytes, step_seconds

POINTS = ["rigid_lid:6000:1", "rigid_lid:1900:1", "free_surface:6000:1"]
FIRST_STEP = """
import json, resource, sys, time
sys.path.insert(0, "benchmarks")
import large_domain
from mpido.dynamics.stepping import Stepper

def first_step(*arguments, step=Stepper.step):
    began = time.process_time()
    step(*arguments)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"step": time.process_time() - began, "peak_bytes": peak}))
    sys.exit()

Stepper.step = first_step
large_domain.measure_here("rigid_lid", float(sys.argv[1]))
"""


def mediterranean(layer, spacing):
    return Case.from_tables(
        {
            "time": {"start": "2024-06-01T00:00:00Z", "end": "1 h", "every": "1 h"},
            "mesh": {"box": [-6, 36.5, 30, 46]},
            "grid": {"spacing": spacing},
            "parameters": {"stress": {"uniform": [0.02, 0.1]}},
            "ocean": {"layer": layer, "viscosity": 50, "drag": {"rate": 1e-6}, "wind": {"u": "stress"}},
            "prior": {"kind": "kl"},
            "do": {"modes": 20, "max_modes": 20, "samples": 1000},
            "filter": {"noise_shapes": 15},
            "truth": {
                "sensors": [{"variables": ["u", "v"], "x": [5, 18, 28], "y": [34.5, 38], "error": 0.05}]
            },
        }
    )


def measure_here(layer, spacing):
    from mpi4py import MPI

    from mpido.parallel.world import on_root, together
    from mpido.workflows.scale.measuring import measure

    with together(world := MPI.COMM_WORLD), tempfile.TemporaryDirectory() as scratch:
        case = on_root(world, lambda: mediterranean(layer, spacing))
        schedule, scratch = on_root(world, lambda: plan_schedule(case)), world.bcast(Path(scratch))
        point = measure(case, schedule, world, scratch, clock=time.process_time)
    if world.rank == 0:
        seconds = point.seconds["evolve"] + point.seconds["filter"] + point.seconds["write"]
        figures = {
            "microseconds_a_cell": round(1e6 * seconds * point.ranks / point.cells, 1),
            "bytes_a_cell": round(point.extra_bytes * point.ranks / point.cells),
            "estimated_peak_bytes": round(max(peak_bytes(case, point.ranks))),
            "estimated_step_seconds": step_seconds(case.truth),
        }
        print(json.dumps({"layer": layer} | vars(point) | figures), flush=True)


def against_released(released, spacing=1900):
    """Return the CPU seconds of a rigid lid's step and the peak bytes, here and in a checkout of 0.1.0.

    That is stopped after one bare step, which spares a quarter of an hour and can only flatter it.
    """
    words = [sys.executable, "-c", FIRST_STEP, str(spacing)]
    theirs = subprocess.check_output(words, cwd=released, env=os.environ | {"PYTHONPATH": str(released)})
    ours = json.loads(subprocess.check_output([sys.executable, __file__, f"rigid_lid:{spacing}:1"]))
    return {
        "released": json.loads(theirs),
        "ours": {"step": ours["seconds"]["evolve"] / ours["steps"]} | ours,
    }


if __name__ == "__main__":
    if launcher_rank() is not None:
        measure_here(sys.argv[1], float(sys.argv[2]))
    else:
        for layer, spacing, ranks in (point.split(":") for point in sys.argv[1:] or POINTS):
            launcher, variables = local_launch(int(ranks))
            subprocess.run([*launcher, sys.executable, __file__, layer, spacing], env=variables, check=True)

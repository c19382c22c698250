"""A candidate's belief on disk, in an order that does not depend on how ranks shared it."""

import json
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
from mpi4py import MPI

from mpido.do.expansion import Expansion
from mpido.dynamics.interface import Dynamics
from mpido.learning.adequacy import Tally
from mpido.learning.learner import Belief
from mpido.mixture.ladder import Ladder
from mpido.storage.pieces import open_piece
from mpido.storage.shared import FORMAT, write_together


def save_belief(comm: MPI.Comm, path: Path, dynamics: Dynamics, belief: Belief) -> None:
    state = belief.state
    part, shape, window = dynamics.part(state.fields)

    def define(draft: Path) -> None:
        draft.parent.mkdir(exist_ok=True)
        with h5py.File(draft, "w") as file:
            file.attrs["format"], file.attrs["time"] = FORMAT, belief.time
            file["tally"], file["ladder"] = json.dumps(asdict(belief.tally)), np.array(belief.ladder)
            file["parameters"] = state.parameters
            file.create_dataset("fields", (len(part), *shape), "f8")
            file.create_dataset("coefficients", (len(part), state.samples), "f8")

    def fill(file: h5py.File) -> None:
        file["fields"][:, *window] = part
        file["coefficients"][:, dynamics.space.team.share(state.samples)] = state.coefficients

    write_together(comm, path, define, fill, durable=False)


def load_belief(path: Path, dynamics: Dynamics) -> Belief:
    with open_piece(path) as file:
        rows, samples = file["coefficients"].shape
        fields = dynamics.zeros(rows)
        part, _, window = dynamics.part(fields)
        part[:] = file["fields"][:, *window]
        coefficients = file["coefficients"][:, dynamics.space.team.share(samples)]
        state = Expansion(fields, file["parameters"][()], coefficients, samples)
        tally = Tally(**json.loads(file["tally"][()]))
        return Belief(state, float(file.attrs["time"]), Ladder(*file["ladder"][()]), tally)

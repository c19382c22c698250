"""A history gives back what was added to it, from few files, and checkpoints thin out with age."""

import errno
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpi4py import MPI

from mpido.assimilation.records import CycleDetails, CycleRecord
from mpido.dynamics.state_space import OutputGrid
from mpido.errors import MpidoError
from mpido.session.checkpointer import DETOUR, worth_keeping
from mpido.storage import history_writer, segment_draft
from mpido.storage.folder import Mark
from mpido.storage.history import History
from mpido.storage.history_writer import HistoryWriter

CANVAS = OutputGrid(np.arange(3.0), np.arange(2.0), (slice(0, 3), slice(0, 2)), np.ones((3, 2), bool))


def add(writer, cycle, value):
    record = CycleRecord(cycle, value, 0, 1, 0, 1, 0, {"k": (value, 1)}, {}, [], [])
    details = CycleDetails(np.full((1, 4), value), np.full((4, cycle % 3), value))
    writer.add(cycle, {"u_mean": np.full((3, 2), value)}, record, details)


@settings(max_examples=15)
@given(st.lists(st.integers(-4, 5), max_size=8))
def test_adding_merging_and_going_back_keep_every_cycle(steps):
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(history_writer, "MERGED_BYTES", 12_000)
        writer, values = HistoryWriter(MPI.COMM_SELF, Path(directory), CANVAS), []
        for number, step in enumerate(steps):
            if step < 0:
                del values[step:]
                writer.go_back(len(values))
            for _ in range(step):
                values.append(10.0 * len(values) + number)
                add(writer, len(values) - 1, values[-1])
            writer.flush()
        history, later = History(Path(directory)).verified(), range(len(values) // 2, len(values))
        assert [record.log_likelihood for record in history.records()] == values
        assert len(history.segments) == len(list(Path(directory).iterdir()))
        if values:
            assert history.maps("u_mean", later)[:, 0, 0].tolist() == values[later.start :]
            assert history.samples(later)[:, 0, 0].tolist() == values[later.start :]
            assert [own[0].tolist() for own in history.by_reading("scores", later)] == [
                [values[k]] * (k % 3) for k in later
            ]


def test_a_kill_in_a_merge_loses_nothing_and_a_reader_outlives_one(tmp_path, monkeypatch):
    writer = HistoryWriter(MPI.COMM_SELF, tmp_path, CANVAS)
    add(writer, 0, 1.0)
    writer.flush()
    reader = History(tmp_path)
    add(writer, 1, 2.0)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "unlink", lambda *_, **__: 1 / 0)
        writer.flush()
    assert len(list(tmp_path.iterdir())) == 3 and len(History(tmp_path)) == 2
    add(writer, 2, 3.0)
    writer.flush()
    assert len(list(tmp_path.iterdir())) == 1 and reader.samples(range(1)).max() == 1


def test_cycles_go_on_while_the_disk_takes_their_maps_and_no_reader_sees_those_early(tmp_path, monkeypatch):
    is_ready, write = threading.Event(), segment_draft._write_stretches
    monkeypatch.setattr(segment_draft, "_write_stretches", lambda *own: is_ready.wait(20) and write(*own))
    monkeypatch.setattr(history_writer, "PENDING_BYTES", 0)
    add(writer := HistoryWriter(MPI.COMM_SELF, tmp_path, CANVAS), 0, 1.0)
    assert not len(History(tmp_path)) and len(list(tmp_path.glob(".*.draft.h5"))) == 1
    is_ready.set()
    add(writer, 1, 2.0)
    assert len(History(tmp_path)) == 1
    writer.flush()
    assert History(tmp_path).verified().maps("u_mean", range(2))[:, 1, 2].tolist() == [1, 2]


def test_maps_that_the_disk_refuses_are_named_and_never_pass_for_stored(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(segment_draft, "_write_stretches", refuse)
    add(writer := HistoryWriter(MPI.COMM_SELF, tmp_path, CANVAS), 0, 1.0)
    with pytest.raises(MpidoError, match=r"cannot write .* No space left"):
        writer.flush()
    assert not list(tmp_path.iterdir())


def test_a_long_run_leaves_few_files(command, oscillator):
    command("run osc.toml --set time.end=6 --set time.every=0.1 --only free --checkpoint-every 0 --out run")
    assert len([path for path in Path("run").rglob("*") if path.is_file()]) < 25


def test_checkpoints_are_few_and_going_back_costs_in_proportion():
    marks = []
    for now in range(1, 5001):
        marks = worth_keeping([*marks, Mark(now, 0)], anchors=())
        assert len(marks) <= 16
    for wanted in range(1, 5000):
        start = max((mark.cycles for mark in marks if mark.cycles <= wanted), default=0)
        assert wanted - start <= DETOUR * (5000 - wanted)

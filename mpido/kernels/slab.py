"""Poisson's equation on a slab of whole lines, in two sweeps that each pass once over the flow.

The sweep down takes a strip of lines at a time from divergence to waves, and eliminates them as if the
pressure were zero beyond the slab. That leaves an error only on the two lines beside the slab, where it acts
as a source. Each slab works out what its sources and its own solution add to a few watched lines: those
beside every slab, and those with altered faces. Summed over the slabs, these give the true pressure beside
each, and the sources that stand in for the altered faces. The sweep up substitutes, and corrects the flow.
"""

from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.kernels.compiling import inlined, kernel
from mpido.kernels.differences import Faces, inflow, owned_points, push
from mpido.kernels.palette import Palette, pick
from mpido.kernels.simd import PARTS, TILE, load, part_sums, prefetch, splat, store
from mpido.kernels.thin import multiply_tile, pitch
from mpido.kernels.waves import Transform, from_waves, to_waves

STRIP = 5 * PARTS  # lines taken at a time: a whole number of tiles, and of `five_rows`
FLOOR = 1e-200  # keeps what decays along x from becoming subnormal, and slow
BEFORE, AFTER, CARRIED = 0, 1, 2  # lines of `SlabScratch.ends`; the first two are also the sides


class Altered(NamedTuple):
    """The cells beside altered faces, of all slabs."""

    lines: Array  # (line,) those that have any, counted from this slab's first
    places: Array  # (cell,) among those lines
    columns: Array  # (cell,)
    basis: Array  # (column, wave)
    capacitance: Array  # (tile, cell, cell in the tile) from pressures to sources


class Slab(NamedTuple):
    transform: Transform  # along y
    pivots: Palette  # reciprocals by line and wave, most of which soon settle
    depths: Array  # (tile,) lines beyond which its waves no longer feel a source
    responses: Array  # (side, watched line, wave) to a unit source before and after the slab
    altered: Altered
    number: int  # among the slabs
    follows: bool  # whether anything lies before it
    leads: bool  # and after it


class SlabScratch(NamedTuple):
    waves: Array  # (row, line, wave)
    found: Array  # (row, ...) this slab's part of the lines beside slabs, then of the altered cells
    strengths: Array  # (row, cell) of the sources that stand in for the altered faces
    watched: Array  # (watched line, wave)
    ends: Array  # (3, wave) BEFORE, AFTER and CARRIED
    folds: Array  # (STRIP, wave) for the transform
    solved: Array  # (STRIP, wave)
    gains: Array  # a strip, laid out as in a field
    pressure: Array  # the line before a strip, and the strip


@kernel
def respond(pivots: Array, source: int, out: Array) -> None:
    """Solve for a unit source on one line, given zeros."""
    for line in range(source, -1, -1):
        for wave in range(out.shape[1]):
            out[line, wave] = pivots[line, wave] * (1.0 if line == source else out[line + 1, wave] + FLOOR)
    for line in range(1, len(out)):
        for wave in range(out.shape[1]):
            out[line, wave] += pivots[line, wave] * (out[line - 1, wave] + FLOOR)


@inlined
def _clear(values: Array) -> None:
    for at in range(0, values.size, TILE):
        store(values, at, splat(0.0))


@kernel
def _strip_down(slab: Slab, lines: Array, start: int, waves: Array, room: SlabScratch) -> None:
    """Transform and eliminate a strip. The slab's last line gathers in AFTER, weighted by CARRIED."""
    width, ends, last = pitch(waves), room.ends, start + len(lines) - 1
    to_waves(slab.transform, lines, room.folds, waves[start:])
    behind = len(waves) - 1 - last  # lines that are done
    for wave in range(0, width, TILE):
        total = load(waves, (last + 1) * width + wave) if behind else splat(0.0)
        for at in range(last * width + wave, (start - 1) * width + wave, -width):
            pivot = pick(slab.pivots, 0, at)
            total = pivot * total + pivot * load(waves, at)  # so that a line waits for one operation only
            store(waves, at, total)
        if slab.leads and behind <= slab.depths[np.uint64(wave // TILE)]:
            weight = load(ends[CARRIED], wave) if behind else splat(1.0)
            gathered = load(ends[AFTER], wave)
            for at in range(last * width + wave, (start - 1) * width + wave, -width):
                gathered += weight * load(waves, at)
                weight = weight * pick(slab.pivots, 0, at) + splat(FLOOR)
            store(ends[AFTER], wave, gathered)
            store(ends[CARRIED], wave, weight)


@kernel
def _watch(slab: Slab, waves: Array, room: SlabScratch, found: Array) -> None:
    """Write this slab's part of the watched values. BEFORE holds any source on the line before it."""
    altered, watched, ends, width = slab.altered, room.watched, room.ends, pitch(waves)
    beside, line = len(watched) - len(altered.lines), 0
    for wave in range(0, width, TILE):
        before, after = load(ends[BEFORE], wave) + load(waves, wave), load(ends[AFTER], wave)
        for at in range(wave, watched.size, width):
            total = before * load(slab.responses, at) + after * load(slab.responses, watched.size + at)
            store(watched, at, total)
    for at in range(0, beside * width, TILE):
        store(found, at, load(watched, at))
    _clear(ends[CARRIED])
    for place in range(len(altered.lines)):
        if 0 <= altered.lines[place] < len(waves):
            while line <= altered.lines[place]:
                for wave in range(0, width, TILE):
                    at, carried = line * width + wave, CARRIED * width + wave
                    store(ends, carried, load(waves, at) + pick(slab.pivots, 0, at) * load(ends, carried))
                line += 1
            for wave in range(width):
                watched[beside + place, wave] += ends[CARRIED, wave]
    for cell in range(len(altered.places)):
        at, column, dots = (beside + altered.places[cell]) * width, altered.columns[cell] * width, splat(0.0)
        for wave in range(0, width, TILE):
            dots += load(watched, at + wave) * load(altered.basis, column + wave)
        found[beside * width + cell] = sum(part_sums(dots))


@kernel
def _find_strengths(altered: Altered, room: SlabScratch, rows: int) -> None:
    """From all slabs' sum, for so many rows in one pass over the matrix."""
    first = (len(room.watched) - len(altered.lines)) * pitch(room.watched)
    cells = room.found[:rows, first : first + len(altered.places)]
    for tile in range(len(altered.capacitance)):
        multiply_tile(cells, altered.capacitance[tile], 0, room.strengths, tile * TILE)


@kernel
def _mend(slab: Slab, room: SlabScratch, slot: int) -> None:
    """From all slabs' sum, set BEFORE, and eliminate the line after the slab and the altered sources."""
    altered, ends, found, waves = slab.altered, room.ends, room.found[slot], room.waves[slot]
    beside, width = len(room.watched) - len(altered.lines), pitch(waves)
    sources = room.watched[beside:]
    _clear(sources)
    for cell in range(len(altered.places)):
        line, column = altered.places[cell] * width, altered.columns[cell] * width
        for wave in range(0, width, TILE):
            part = splat(room.strengths[slot, cell]) * load(altered.basis, column + wave)
            store(sources, line + wave, load(sources, line + wave) - part)
    for side in range(BEFORE, AFTER + 1):
        for wave in range(0, width, TILE):
            total = load(found, (2 * slab.number + side) * width + wave)
            for at in range(wave, sources.size, width):
                total += load(sources, at) * load(slab.responses[side, beside:], at)
            store(ends, side * width + wave, total)
    place = len(altered.lines) - 1
    while place >= 0 and altered.lines[place] >= len(waves):
        place -= 1
    last_altered = altered.lines[place] if place >= 0 else -1
    source = len(waves) - 1 if slab.leads else last_altered
    for line in range(source, -1, -1):
        here = place >= 0 and altered.lines[place] == line
        source = line if here else source
        for wave in range(0, width, TILE):
            if source - line > slab.depths[np.uint64(wave // TILE)]:
                continue
            at, carried = line * width + wave, AFTER * width + wave
            total = load(ends, carried) + (load(sources, place * width + wave) if here else splat(FLOOR))
            store(ends, carried, total * pick(slab.pivots, 0, at))
            store(waves, at, load(waves, at) + load(ends, carried))
        place -= here


@kernel
def _strip_up(slab: Slab, waves: Array, start: int, lines: Array, room: SlabScratch) -> None:
    """Substitute a strip, whose line before BEFORE holds, and transform it back."""
    width, ends, solved = pitch(waves), room.ends, room.solved[: len(lines)]
    for wave in range(0, width, TILE):
        total = load(ends[BEFORE], wave)
        for at in range(wave, len(lines) * width, width):
            total = load(waves, start * width + at) + pick(slab.pivots, 0, start * width + at) * total
            store(solved, at, total)
        store(ends[BEFORE], wave, total)
    from_waves(slab.transform, solved, room.folds, lines)


@kernel
def solve(slab: Slab, right: Array, room: SlabScratch, out: Array) -> None:
    """Solve for each of (row, x, y), where the slab is the whole grid."""
    waves, count = room.waves[0], room.waves.shape[1]
    for row in range(len(right)):
        _clear(room.ends)
        for start in range((count - 1) // STRIP * STRIP, -1, -STRIP):
            _strip_down(slab, right[row, start : min(start + STRIP, count), 0:], start, waves, room)
        _watch(slab, waves, room, room.found[0])
        _find_strengths(slab.altered, room, 1)
        _mend(slab, room, 0)
        for start in range(0, count, STRIP):
            _strip_up(slab, waves, start, out[row, start : min(start + STRIP, count), 0:], room)


@kernel
def _down(slab: Slab, faces: Faces, flow: Array, room: SlabScratch, slot: int) -> None:
    """The flow through a cut is known to the slab after it, which counts it as a source before itself."""
    waves, count, stride, gains = room.waves[slot], room.waves.shape[1], faces.stride, room.gains
    first = faces.ghosts * stride + faces.ghosts
    _clear(room.ends)
    if slab.leads:
        flow[first + count * stride : first + count * stride + faces.height] = 0.0
    for start in range((count - 1) // STRIP * STRIP, -1, -STRIP):
        lines = min(STRIP, count - start)
        ahead = -STRIP * stride + (0 if start else len(flow) + count * stride)  # at last, the next row's top
        if faces.wraps:
            for line in range(start, start + lines):
                south = np.uint64(faces.size + first + line * stride)
                flow[south + np.uint64(faces.height)] = flow[south]
        for at in range(0, lines * stride, TILE):
            own = (faces.ghosts + start) * stride + at
            prefetch(flow, own + ahead)
            prefetch(flow, own + ahead + faces.size)
            store(gains, at, inflow(faces, flow, own))
        _strip_down(slab, gains[:lines, faces.ghosts :], start, waves, room)
    if slab.follows:
        for column in range(faces.height):
            gains[0, faces.ghosts + column] = -flow[first + column]
        to_waves(slab.transform, gains[:1, faces.ghosts :], room.folds, room.ends[BEFORE:])
    _watch(slab, waves, room, room.found[slot])


@kernel
def _up(slab: Slab, faces: Faces, flow: Array, room: SlabScratch, slot: int) -> None:
    waves, count, stride, pressure = room.waves[slot], room.waves.shape[1], faces.stride, room.pressure
    _mend(slab, room, slot)
    pressure[0] = 0.0
    if slab.follows:
        for wave in range(0, pitch(waves), TILE):
            store(room.solved, wave, load(room.ends[BEFORE], wave))
        from_waves(slab.transform, room.solved[:1], room.folds, pressure[:1, faces.ghosts :])
    for start in range(0, count, STRIP):
        lines, last = min(STRIP, count - start), start + STRIP >= count
        _strip_up(slab, waves, start, pressure[1 : 1 + lines, faces.ghosts :], room)
        if faces.wraps:
            for line in range(1, 1 + lines):
                pressure[line, faces.ghosts - 1] = pressure[line, faces.ghosts + faces.height - 1]
        if last:
            pressure[1 + lines] = 0.0
        span = (start * stride, owned_points(faces) if last else (start + STRIP) * stride)
        push(faces, pressure, stride, span, flow)
        for column in range(stride):
            pressure[0, column] = pressure[lines, column]


@kernel
def project(slab: Slab, faces: Faces, rows: Array, room: SlabScratch) -> None:
    """Project each row while it is in cache, where the slab is the whole grid."""
    for row in range(len(rows)):
        _down(slab, faces, rows[row], room, 0)
        _find_strengths(slab.altered, room, 1)
        _up(slab, faces, rows[row], room, 0)


@kernel
def begin_projection(slab: Slab, faces: Faces, rows: Array, room: SlabScratch) -> None:
    for row in range(len(rows)):
        _down(slab, faces, rows[row], room, row)


@kernel
def end_projection(slab: Slab, faces: Faces, rows: Array, room: SlabScratch) -> None:
    _find_strengths(slab.altered, room, len(rows))
    for row in range(len(rows) - 1, -1, -1):  # the last are still in cache
        _up(slab, faces, rows[row], room, row)

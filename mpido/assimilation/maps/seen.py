"""The readings of one time, as linear functions of the flow at their sites."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.analysis import CycleReadings
from mpido.assimilation.maps.bands import spacing_of
from mpido.observations.superobservations import MAP_READINGS

FIELD_STEP = 1e-4  # m/s or m
POOR = 10.0  # times the usual variance of a reading, beyond which it is no part of a map


class Network(NamedTuple):
    """The sites at which one time's readings map the current, or one scalar."""

    flow: slice  # the fields that it maps
    sites: Array
    readings: Array  # all that measure those fields alone
    spacing: float


class Seen:
    """`slopes` are (reading, flow), and `predicted` (row, reading), for some rows with their parameters."""

    def __init__(self, readings: CycleReadings, flow: Sequence[str], rows: Array, parameters: Array) -> None:
        self.readings, self.parameters, count = readings, parameters[0], readings.operator.size
        self.slopes, places = np.zeros((count, len(flow))), np.zeros(count, complex)
        self.predicted = np.zeros((len(rows), count))
        for own, group in readings.operator.groups:
            places[own] = group.centres["x"] + 1j * group.centres["y"]
            inputs, width = group.inputs(rows, parameters), np.prod(group.shape[1:])
            nudged = np.tile(inputs[0], (len(group.fields), 1))
            for number, row in enumerate(nudged):
                row[number * width : (number + 1) * width] += FIELD_STEP
            self.predicted[:, own], others = np.split(group.read(np.vstack([inputs, nudged])), [len(rows)])
            for name, values in zip(group.fields, others, strict=True):
                if name in flow:
                    self.slopes[own, flow.index(name)] = (values - self.predicted[0, own]) / FIELD_STEP
        self.places, self.site = np.unique(places, return_inverse=True)  # x + iy, and each reading's

    @cached_property
    def positions(self) -> Array:
        """(site, 2)"""
        return np.c_[self.places.real, self.places.imag]

    def noise(self, parameters: Array) -> Array:
        """Return the variance of each reading's own error."""
        shared = self.readings.operator.shared
        variances = self.readings.errors**2 + np.vecdot(shared, shared)
        return variances * self.readings.factors(parameters[None])[0] ** 2

    def by_site(self, values: Array, chosen: Array | slice = slice(None)) -> Array:
        """Return the sums (site, ...) of some readings' values."""
        out = np.zeros((len(self.places), *values.shape[1:]))
        np.add.at(out, self.site[chosen], values)
        return out

    @cached_property
    def networks(self) -> list[Network]:
        return list(self._networks())

    def _networks(self) -> Iterator[Network]:
        sizes, noise = np.abs(self.slopes).sum(axis=1), self.noise(self.parameters)
        for flow in (slice(0, 2), *(slice(k, k + 1) for k in range(2, self.slopes.shape[1]))):
            readings = np.flatnonzero(np.abs(self.slopes[:, flow]).sum(axis=1) > (1 - 1e-9) * sizes)
            if len(readings) > MAP_READINGS:
                readings = readings[noise[readings] <= POOR * np.median(noise[readings])]
            if len(sites := np.unique(self.site[readings])) > MAP_READINGS:
                yield Network(flow, sites, readings, spacing_of(self.positions[sites]))

    def solved(self, network: Network, misses: Array) -> tuple[Array, Array]:
        """Return the sites whose readings tell all a network's fields, and those (row, site, field)."""
        slopes = self.slopes[network.readings, network.flow]
        normal = self.by_site(slopes[:, :, None] * slopes[:, None], network.readings)
        sums = self.by_site(slopes[:, :, None] * misses.T[network.readings, None], network.readings)
        sizes = np.linalg.eigvalsh(normal)
        told = sizes[:, 0] > 0.2 * sizes[:, -1]
        return self.places[told], np.linalg.solve(normal[told], sums[told]).transpose(2, 0, 1)

"""The earlier maps less a free run of the model: what is left is the errors' doing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.maps.errors import Sampling
from mpido.assimilation.maps.seen import Network, Seen
from mpido.assimilation.maps.spectra import Map, Spectra, spectra_of


class Record:
    """Takes the readings as a free run sees them, with a further run for each parameter, raised by a step."""

    def __init__(self, readings: Iterable[tuple[float, Seen]], steps: Array) -> None:
        self.maps: dict[int, list[Map]] = defaultdict(list)  # by their first field
        self.fullest: dict[int, tuple[Seen, Network]] = {}
        for time, seen in readings:
            slopes = (seen.predicted[1:] - seen.predicted[0]) / steps[:, None]
            misses = np.vstack([seen.readings.values - seen.predicted[0], slopes])
            for network in seen.networks:
                self.maps[key := network.flow.start].append(Map(time, *seen.solved(network, misses)))
                if key not in self.fullest or len(network.sites) >= len(self.fullest[key][1].sites):
                    self.fullest[key] = seen, network

    def sampling(self, seen: Seen, time: float, interval: float) -> Sampling:
        """Return that of the record and these readings. `interval` holds until a site reports twice."""
        networks = {network.flow.start: network for network in seen.networks}
        gaps = []
        for key, (_, fullest) in self.fullest.items():
            visits = [(each.time, each.places) for each in self.maps[key]]
            visits += [(time, seen.places[networks[key].sites])] if key in networks else []
            gaps += _usual_gap(visits)
            networks[key] = max(fullest, networks.get(key, fullest), key=lambda own: len(own.sites))
        return Sampling(min(network.spacing for network in networks.values()), min(gaps, default=interval))

    def spectra(self, sampling: Sampling) -> Iterator[Spectra]:
        for key, (seen, network) in self.fullest.items():
            own = self.maps[key]
            if not any(each.misses[1:].any() for each in own):  # as in a sea that nothing known drives
                own = [each._replace(misses=each.misses[:1]) for each in own]
            yield from spectra_of(own, network.flow, network.spacing, sampling, _mean_noise(seen, network))


def _usual_gap(visits: Sequence[tuple[float, Array]]) -> list[float]:
    """Return the median time between a site's readings, if any has two. A map may come in pieces."""
    places = np.concatenate([own for _, own in visits])
    order = np.argsort(places, kind="stable")
    times = np.repeat([time for time, _ in visits], [len(own) for _, own in visits])[order]
    gaps = np.diff(times)[np.diff(places[order]) == 0]
    return [float(np.median(gaps))] if len(gaps) else []


def _mean_noise(seen: Seen, network: Network) -> Callable[[tuple[float, ...]], float]:
    @lru_cache(maxsize=64)
    def noise(parameters: tuple[float, ...]) -> float:
        return float(seen.noise(np.array(parameters))[network.readings].mean())

    return noise

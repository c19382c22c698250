"""The earlier maps less a free run of the model: what is left is the errors' doing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.maps.errors import Sampling
from mpido.assimilation.maps.seen import Network, Seen
from mpido.assimilation.maps.spectra import Map, Spectra, spectra_of


def spectra_of_record(
    record: Iterable[tuple[float, Seen]], steps: Array, sampling: Sampling
) -> Iterator[Spectra]:
    """Take the readings as a free run sees them, with a further run for each parameter, raised by a step."""
    maps: dict[int, list[Map]] = defaultdict(list)
    latest: dict[int, tuple[Seen, Network]] = {}
    for time, seen in record:
        slopes = (seen.predicted[1:] - seen.predicted[0]) / steps[:, None]
        misses = np.vstack([seen.readings.values - seen.predicted[0], slopes])
        for network in seen.networks:
            maps[network.flow.start].append(Map(time, *seen.solved(network, misses)))
            latest[network.flow.start] = seen, network
    for key, (seen, network) in latest.items():
        own = maps[key]
        if not any(each.misses[1:].any() for each in own):  # as in a sea that nothing known drives
            own = [each._replace(misses=each.misses[:1]) for each in own]
        yield from spectra_of(own, network.flow, network.spacing, sampling, _mean_noise(seen, network))


def _mean_noise(seen: Seen, network: Network) -> Callable[[tuple[float, ...]], float]:
    @lru_cache(maxsize=64)
    def noise(parameters: tuple[float, ...]) -> float:
        return float(seen.noise(np.array(parameters))[network.readings].mean())

    return noise

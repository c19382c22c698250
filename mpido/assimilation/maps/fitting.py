"""The unknown numbers that make the earlier maps likeliest, by Fisher's scoring."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from mpido.arrays import Array
from mpido.assimilation.maps.bands import by_order
from mpido.assimilation.maps.errors import ErrorModel, ErrorSpace, Sampling
from mpido.assimilation.maps.spectra import Spectra

WORTH = 0.5  # of a wave as evidence: neighbouring rings and patches tell partly the same
# No spectrum is exactly of the fitted form, and the many short waves must not outvote the few long ones.
MOST_WAVES = 20.0  # that a ring is worth
SCORE_STEP, LONGEST_STEP, FARTHEST = 1e-4, 1.0, 5.0  # in normal scores
MOST_STEPS, SETTLED = 30, 0.2  # the latter in nats


class Likelihood:
    """Each ring's series are Gaussian and stationary. The free runs had the parameters `origin`."""

    def __init__(
        self, space: ErrorSpace, sampling: Sampling, pushes: bool, spectra: Sequence[Spectra], origin: Array
    ) -> None:
        self.space, self.sampling, self.spectra, self.origin = space, sampling, spectra, origin
        self.pushes = pushes
        self.count = 1 + max(int(each.lags[-1]) for each in spectra)
        self.lookups = [_toeplitz_places(each) for each in spectra]

    def _expected(self, scores: Array) -> tuple[list[Array], Array]:
        """Return each stretch's lagged covariances (ring, lag and fields), and the parameters' changes."""
        errors, out = ErrorModel(self.space, scores, self.sampling, self.pushes), []
        lagged = errors.lagged(self.count)
        parts = {
            flow.start: by_order(lagged[..., flow, flow], (int(flow.start == 0),) * 2)
            for flow in {each.flow.start: each.flow for each in self.spectra}.values()
        }
        for each in self.spectra:
            own = np.tensordot(each.leaks, parts[each.flow.start], ([0, 2], [0, 1]))
            own[:, 0] += (each.noise(tuple(errors.parameters)) + 1e-9 * own[:, 0]) * np.eye(own.shape[-1])
            out.append(own.reshape(len(own), -1))
        return out, errors.parameters - self.origin

    def at(self, scores: Array, with_slopes: bool = False) -> tuple[float, Array, Array]:
        """Return the log posterior and, if asked, each map's gradient (unknown, map) and the information."""
        expected, moved = self._expected(scores)
        total, by_map, information = -scores @ scores / 2, [], np.eye(len(scores))
        nudged = [self._expected(scores + step) for step in SCORE_STEP * np.eye(len(scores)) if with_slopes]
        for number, (each, lookup) in enumerate(zip(self.spectra, self.lookups, strict=True)):
            by_map.append(np.zeros((len(scores), len(each.lags))))
            if with_slopes:
                changes = (np.array([own[number] for own, _ in nudged]) - expected[number]) / SCORE_STEP
                moves = (np.array([own for _, own in nudged]) - moved)[
                    :, : len(each.waves[0]) - 1
                ] / SCORE_STEP
            for ring, weight in enumerate(WORTH / (1 / each.freedom + 1 / MOST_WAVES)):
                factor, failed = lapack.dpotrf(expected[number][ring, lookup], lower=True, clean=True)
                if failed:
                    return -np.inf, np.hstack(by_map), information
                whitener = lapack.dtrtri(factor, lower=True)[0]
                white = each.waves[ring] @ whitener.T
                misses = white[0] - np.tensordot(moved[: len(white) - 1], white[1:], 1)
                total -= weight * (np.log(np.diag(factor)).sum() + np.vdot(misses, misses) / 2)
                if with_slopes:
                    stretches = whitener @ changes[:, ring][:, lookup] @ whitener.T
                    gradients, own = _slopes(misses, stretches, np.tensordot(moves, white[1:], 1))
                    by_map[-1] += weight * gradients.reshape(*by_map[-1].shape, -1).sum(axis=2)
                    information += weight * own
        return float(total), np.hstack(by_map), information

    def maximised(self) -> tuple[Array, Array]:
        """Return the best normal scores, and their covariance.

        It always sets out from the first guesses: a fit to a few maps may give a process another's job.
        """
        scores, damping = np.zeros(len(self.space.priors)), 1.0
        for _ in range(MOST_STEPS):
            value, by_map, information = self.at(scores, with_slopes=True)
            for _ in range(20):
                step = np.linalg.solve(
                    information + damping * np.eye(len(scores)), by_map.sum(axis=1) - scores
                )
                tried = np.clip(scores + step, -FARTHEST, FARTHEST)
                if np.abs(step).max() <= LONGEST_STEP and (gain := self.at(tried)[0] - value) > 0:
                    scores, damping = tried, damping / 4
                    break
                damping, gain = 4 * max(damping, 0.25), 0.0
            if gain < SETTLED:
                break
        # Rings repeat each other, and a sea is not quite Gaussian. The maps' own pulls show by how much.
        covariance = np.linalg.inv(information)
        variances, axes = np.linalg.eigh((covariance + covariance @ by_map @ by_map.T @ covariance) / WORTH)
        return scores, (axes * np.clip(variances, 1e-12, 1)) @ axes.T


def _slopes(misses: Array, stretches: Array, shifts: Array) -> tuple[Array, Array]:
    """Return the gradient (unknown, entry) of each entry's density given those before, and the information.

    `misses` are white (sample, entry). Each unknown changes their covariance and their mean.
    """
    excess = np.tril(misses.T @ misses - np.eye(misses.shape[1]))
    excess[np.diag_indices_from(excess)] /= 2
    flat = np.hstack([stretches.reshape(len(shifts), -1) / np.sqrt(2), shifts.reshape(len(shifts), -1)])
    return np.vecdot(stretches, excess) + (shifts * misses).sum(axis=1), flat @ flat.T


def _toeplitz_places(spectra: Spectra) -> Array:
    """Return where each entry of a series' covariance stands among those by (lag, field, field)."""
    fields = spectra.flow.stop - spectra.flow.start
    lags, field = np.repeat(spectra.lags, fields), np.tile(np.arange(fields), len(spectra.lags))
    later = ((lags[:, None] - lags) * fields + field[:, None]) * fields + field
    return np.where(lags[:, None] >= lags, later, later.T)

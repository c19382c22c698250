"""The parameters' posteriors, by candidate and averaged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpido.arrays import Array, near
from mpido.report.charts import MOST_POINTS, TRUTH, LineChart, short, style_of
from mpido.report.findings import Findings, evenly
from mpido.report.page import Block, PageSection, PageTable, Panels, Plot
from mpido.report.wording import chance, estimate
from mpido.selection.posterior import averaged, model_probabilities

MOST_DRAWN = 8
MOST_SAMPLES = 10_000
BINS = 120
ESTIMATE = "Mean ± standard deviation"
NEGLIGIBLE = 1e-4  # a probability that adds nothing visible to an average


class ParameterPosterior(NamedTuple):
    """A parameter now, given that the true candidate is one of those that have it."""

    name: str
    shares: dict[str, float]  # their probabilities
    moments: tuple[float, float]  # mean and standard deviation
    samples: dict[str, Array]  # of the candidates that are named or not negligible
    turn: float | None  # of an angle

    def probability(self, run: Findings) -> float:
        """Return the probability that the true candidate has this parameter."""
        return sum(run.final[name] for name in self.shares)

    def beside(self, values: Array) -> Array:
        """Name angles within half a turn of the mean."""
        return near(values, self.moments[0], self.turn) if self.turn else values

    def quantiles(self, levels: Sequence[float]) -> Array:
        weights = [np.full(len(own), self.shares[name] / len(own)) for name, own in self.samples.items()]
        pooled = np.concatenate(list(self.samples.values()))
        return np.quantile(pooled, levels, weights=np.concatenate(weights), method="inverted_cdf")


def read_posteriors(run: Findings) -> list[ParameterPosterior]:
    posteriors = []
    for parameter in run.posterior.parameters:
        if holders := [name for name in run.standing if parameter in run.latest(name).parameters]:
            shares = run.chances(holders)
            moments = np.array([run.moments[name][parameter] for name in holders])
            if turn := run.posterior.turn(parameter):
                moments[:, 0] = near(moments[:, 0], moments[0, 0], turn)
            mean, deviation = averaged(np.array(list(shares.values())), *moments.T)
            average = float(mean), float(deviation)
            posteriors.append(ParameterPosterior(parameter, shares, average, {}, turn))
    for name in run.standing:
        least = 0 if name in run.named else NEGLIGIBLE
        if wanted := [p for p in posteriors if p.shares.get(name, -1) >= least]:
            now = range(run.cycles - 1, run.cycles)
            last = run.posterior.widened(name, now, run.histories[name].samples(now))[0]
            own = dict(zip(run.latest(name).parameters, last[:, :MOST_SAMPLES], strict=True))
            for found in wanted:
                samples = own[found.name]
                found.samples[name] = samples + (found.beside(samples.mean()) - samples.mean())
    return posteriors


def density(samples: Array) -> tuple[Array, Array]:
    """Return points and a kernel estimate at them, mirrored at the extreme samples so that none leaks out."""
    counts, edges = np.histogram(samples, BINS, density=True)
    width = max(0.9 * samples.std() * len(samples) ** -0.2 / (edges[1] - edges[0]), 0.1)  # Silverman's rule
    kernel = np.exp(-0.5 * (np.arange(-BINS, BINS + 1) / width) ** 2)
    smooth = np.convolve(np.pad(counts, BINS, "symmetric"), kernel / kernel.sum(), "valid")
    return np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]], np.pad(smooth, 1, "edge")


def parameters_section(run: Findings, posteriors: Sequence[ParameterPosterior]) -> PageSection:
    given = run.truth["parameters"] if run.truth else {}
    true = {p.name: float(p.beside(given[p.name])) for p in posteriors if p.name in given}
    blocks: list[Block] = [_averages(run, posteriors, true)]
    if len(run.final) > 1:
        each = [
            [name, parameter, estimate(*moments)]
            for name in run.final
            for parameter, moments in run.moments[name].items()
        ]
        header = ["Candidate", "Parameter", ESTIMATE]
        blocks.append(PageTable(header, each, words=2, folded="Parameters by candidate"))
    drawn = posteriors[:MOST_DRAWN]
    blocks.append(Panels([draw(run, p, true.get(p.name)) for p in drawn for draw in (_densities, _history)]))
    if len(posteriors) > MOST_DRAWN:
        blocks.append(f"The first {MOST_DRAWN} parameters are drawn. results.nc has samples of them all.")
    return PageSection("Parameters", blocks)


def _averages(run: Findings, posteriors: Sequence[ParameterPosterior], true: dict[str, float]) -> PageTable:
    columns: dict[str, Sequence[object]] = {
        "Parameter": [p.name for p in posteriors],
        ESTIMATE: [estimate(*p.moments) for p in posteriors],
        "90 % interval": [_interval(p) for p in posteriors],
    }
    caption = "Averaged over the candidates, by their probabilities." if len(run.final) > 1 else ""
    if true:
        columns["Truth"] = [true.get(p.name) for p in posteriors]
    if any(len(p.shares) < len(run.final) for p in posteriors):
        columns["Applies"] = [
            chance(p.probability(run)) if len(p.shares) < len(run.final) else "always" for p in posteriors
        ]
        caption += " Applies is the probability of the candidates that have the parameter."
    return PageTable(list(columns), list(zip(*columns.values(), strict=True)), caption)


def _interval(found: ParameterPosterior) -> str:
    low, high = found.quantiles([0.05, 0.95])
    digits = int(np.clip(3 + np.log10(max(abs(low), abs(high)) / (high - low)), 3, 12)) if high > low else 6
    return f"{low:.{digits}g} to {high:.{digits}g}"


def _densities(run: Findings, found: ParameterPosterior, true: float | None) -> Plot:
    chart = LineChart(short(found.name), "density")
    curves = {name: density(samples) for name, samples in found.samples.items()}
    for name in (name for name in run.named if name in curves):
        points, values = curves[name]
        chart.axes.plot(np.pad(points, 1, "edge"), np.pad(values, 1), **style_of(run, name))
    if len(found.shares) > 1:
        points = np.unique([points for points, _ in curves.values()])
        # Even steps keep gaps between the candidates empty, and their own points resolve a narrow peak.
        points = np.union1d(points[evenly(len(points), MOST_POINTS)], np.linspace(points[0], points[-1], 300))
        average = sum(found.shares[name] * np.interp(points, *c, 0, 0) for name, c in curves.items())
        chart.axes.fill_between(points, average, color="black", alpha=0.15, linewidth=0, label="average")
    if true is not None:
        chart.axes.axvline(true, **TRUTH)
    chart.axes.set_ylim(bottom=0)
    return chart.finish(f"density-{found.name}", f"The density of {found.name} at {run.when(run.times[-1])}.")


def _history(run: Findings, found: ParameterPosterior, true: float | None) -> Plot:
    chart, picks = LineChart.over_time(run, short(found.name)), evenly(run.cycles, MOST_POINTS)
    means, deviations = run.posterior.parameter(found.name)
    evidence = np.where(np.isnan(means), np.nan, run.errors.log_evidence)
    shares = model_probabilities(evidence[:, picks], run.weights)
    mean, deviation = averaged(shares, means[:, picks], deviations[:, picks])
    chart.candidates(run, run.times, found.beside(means))
    chart.band(run.times[picks], found.beside(mean), deviation, "black")
    if true is not None:
        chart.axes.axhline(true, **TRUTH)
    caption = f"The mean of {found.name} over time. The band is two standard deviations about the average."
    return chart.finish(f"history-{found.name}", caption)

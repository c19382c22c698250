"""The candidates' probabilities and evidences."""

import numpy as np

from mpido.report.charts import LineChart
from mpido.report.findings import Findings
from mpido.report.page import Bar, Block, PageSection, PageTable, Panels, Plot
from mpido.report.wording import chance, counted, estimate, spoken

OPEN_ROWS = 12
LINEAR_GAP = 10  # in log evidence
HEADER = ["Candidate", "Probability", "Log evidence", "Adequate", "Prior"]
CAPTION = (
    "The log evidence is the log density of the readings under a candidate. Its ± is numerical noise: the "
    "standard error from sampling and from fitting mixtures, not from the choice of grid or of rank. "
    "The probabilities allow for that noise, for a flow's grid and for misfit."
)


def candidates_section(run: Findings) -> PageSection:
    rows = [_row(run, name) for name in run.ranking]
    blocks: list[Block] = [PageTable(HEADER, rows[:OPEN_ROWS], CAPTION if run.learned else "")]
    if rest := rows[OPEN_ROWS:]:
        blocks.append(PageTable(HEADER, rest, folded=counted(len(rest), "more candidate")))
    if run.learned:
        blocks.append(Panels([_probabilities(run), _gaps(run)] if len(rows) > 1 else [_evidence(run)]))
    return PageSection("Candidates", blocks)


def _row(run: Findings, name: str) -> list[object]:
    row = run.rows[name]
    prior = f"{run.weights[row] / run.weights.sum():.3g}"
    if failure := run.posterior.failures.get(name):
        return [
            name,
            f"failed by {run.when(failure.time)}, and keeps {chance(run.kept[name])}",
            None,
            None,
            prior,
        ]
    if name in run.retired:
        return [name, f"retired at {run.when(run.retired[name])}", None, None, prior]
    probability = Bar(run.final[name], chance(run.final[name]) if len(run.final) > 1 or run.kept else "1")
    if not run.learned:
        return [name, probability, None, "not tested", prior]
    failed = ", ".join(map(spoken, run.latest(name).failed_tests))
    evidence = estimate(run.log_evidence[row, -1], round(run.noise[row, -1], 4))
    return [name, probability, evidence, f"no: {failed}" if failed else "yes", prior]


def _probabilities(run: Findings) -> Plot:
    chart = LineChart.over_time(run, "probability")
    times, probabilities = run.times, run.stated
    start = 0 if run.frame.origin else run.manifest.case.tables.get("time", {}).get("start", 0)
    if isinstance(start, int | float) and start < times[0]:  # the curves set out from the prior
        times, probabilities = np.r_[start, times], np.c_[run.weights / run.weights.sum(), probabilities]
    chart.candidates(run, times, probabilities)
    chart.axes.set_ylim(*np.multiply([-0.03, 1.03], min(1, 1.5 * np.nanmax(probabilities))))
    grey = " The less likely ones are grey." * (len(run.names) > len(run.named))
    return chart.finish("probabilities", f"Each candidate's probability, given the readings so far.{grey}")


def _gaps(run: Findings) -> Plot:
    chart = LineChart.over_time(run, "log evidence less the best")
    gaps = run.log_evidence - np.nanmax(run.log_evidence, axis=0)
    caption = "How far each candidate's log evidence is behind the best. Bands are twice its numerical noise."
    chart.candidates(run, run.times, gaps, run.noise)
    if (widest := np.nanmin(gaps)) < -10 * LINEAR_GAP:
        chart.logarithmic("symlog", linthresh=LINEAR_GAP)
        chart.axes.set_ylim(1.3 * widest, 0.2 * LINEAR_GAP)
        caption += f" The scale is logarithmic beyond {LINEAR_GAP}."
    return chart.finish("evidence", caption)


def _evidence(run: Findings) -> Plot:
    chart = LineChart.over_time(run, "log evidence")
    chart.candidates(run, run.times, run.log_evidence, run.noise)
    return chart.finish("evidence", "The log evidence so far. The band is twice its numerical noise.")

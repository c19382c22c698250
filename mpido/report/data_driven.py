"""Whether the physics beats having none. A finished run with `data_driven.enabled` can tell."""

import numpy as np

from mpido.report.charts import LineChart
from mpido.report.findings import Findings
from mpido.report.page import PageSection, PageTable, Panels
from mpido.report.wording import chance, counted

CAPTION = (
    "The lead is a candidate's log evidence less the rival's, on the same readings. One that retired "
    "or failed is compared for as long as it ran."
)


def data_driven_sections(run: Findings) -> list[PageSection]:
    found = run.summary.get("data_driven")
    if not found or found["failed"] or not run.standing:
        return []
    words = (
        f"The rival is a mixture of persistence and a linear model with {counted(found['states'], 'state')}, "
        f"which was fitted to the readings up to {run.when(found['trained_until'])}. Like the candidates, it "
        "then predicted each later time's readings from all those before. Persistence ends with the weight "
        f"{chance(found['persistence'])}. The rival's log evidence on these {found['readings']:,} is "
        f"{found['log_evidence'][-1]:.1f}, and that of the candidates together is "
        f"{found['physics_log_evidence'][-1]:.1f}. From even odds, and allowing for noise and misfit, "
        f"that leaves it a probability of {chance(found['probability'][-1])}. The probabilities elsewhere on "
        "this page leave it out."
    )
    rows = [
        [name, f"{own['lead']:+.1f}", run.when(own["until"])]
        if own["until"] is not None
        else [name, None, None]
        for name in run.ranking
        if (own := found["models"].get(name))
    ]
    chart = LineChart.over_time(run, "lead in log evidence")
    unscored = [None] * len(found["times"])
    evidences = [found["models"].get(name, {}).get("log_evidence", unscored) for name in run.names]
    leads = np.pad(np.array(evidences, float) - found["log_evidence"], ((0, 0), (1, 0)))
    chart.candidates(run, np.r_[found["trained_until"], found["times"]], leads)
    chart.axes.axhline(0, color="black", linestyle="--", linewidth=1, label="no physics")
    plot = chart.finish("data-driven", "A candidate above the dashed line predicts better than no physics.")
    table = PageTable(["Candidate", "Lead", "Up to"], rows, CAPTION)
    return [PageSection("Against no physics", [words, table, Panels([plot])])]

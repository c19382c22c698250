"""The tables and the reliability diagram of the calibration benchmark."""

from collections import Counter

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import beta

MARKS = ("5", "10", "30")
BINS = np.array([0, 0.01, 0.1, 0.3, 0.7, 0.9, 0.99, 1.0001])
LABELS = {
    "main": "mpido",
    "ensemble": "ensemble filter",
    "kl": "mpido, KL prior",
}


def winner(twin, mark):
    logs = twin[mark]["log_probability"]
    name = max(logs, key=logs.get)
    return name, np.exp(logs[name])


def log_true(twins, mark):
    return np.array([twin[mark]["log_probability"].get(twin["shape"], -np.inf) for twin in twins])


def figures(twins, mark):
    names, tops = zip(*(winner(twin, mark) for twin in twins), strict=True)
    tops, right = (
        np.array(tops),
        np.array([name == twin["shape"] for name, twin in zip(names, twins, strict=True)]),
    )
    adequate = np.array(
        [not twin[mark]["failed_tests"][name] for name, twin in zip(names, twins, strict=True)]
    )
    quantiles = np.array([twin[mark]["Re_quantile"] for twin in twins])
    out = {
        "right winners": right.sum(),
        "sum of top P": f"{tops.sum():.1f} +- {2.6 * np.sqrt((tops * (1 - tops)).sum()) + 1:.1f}",
        "wrong at P > 0.99": (~right & (tops > 0.99)).sum(),
        "... and adequate": (~right & (tops > 0.99) & adequate).sum(),
        "true model adequate": sum(twin[mark]["failed_tests"].get(twin["shape"]) == [] for twin in twins),
        "Re in 90 % interval": ((quantiles > 0.05) & (quantiles < 0.95)).sum(),
        "mean log P(true)": f"{log_true(twins, mark).mean():.3f}",
    }
    if "variance" in twins[0][mark]:
        error, variance = (
            np.mean([twin[mark][key] for twin in twins]) for key in ("squared_error", "variance")
        )
        out |= {"RMSE": f"{error**0.5:.4f}", "RMSE / spread": f"{(error / variance) ** 0.5:.2f}"}
    return out


def reliability(results, path):
    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7")
    for name, twins in results.items():
        stated, true = np.transpose(
            [
                (np.exp(log), model == twin["shape"])
                for twin in twins
                for mark in MARKS[:2]
                for model, log in twin[mark]["log_probability"].items()
            ]
        )
        which = np.digitize(stated, BINS)
        x, hits, n = np.transpose(
            [
                (stated[which == k].mean(), true[which == k].sum(), (which == k).sum())
                for k in np.unique(which)
            ]
        )
        low, high = beta.ppf([[0.05], [0.95]], hits + 0.5, n - hits + 0.5)
        bars = np.maximum([hits / n - low, high - hits / n], 0)
        axes.errorbar(x, hits / n, bars, marker="o", capsize=2, elinewidth=0.6, label=LABELS[name])
    axes.set(
        xlabel="stated probability",
        ylabel="how often the shape was true",
        title="At t = 5 and 10, with 90 % intervals",
    )
    axes.legend()
    figure.savefig(path, dpi=110)


def report(results, path):
    for name, twins in results.items():
        marks = [mark for mark in MARKS if mark in twins[0]]
        columns = [figures(twins, mark) for mark in marks]
        shapes = dict(Counter(twin["shape"] for twin in twins))
        seconds = np.mean([twin["seconds"] for twin in twins])
        print(f"\n{LABELS[name]}: {len(twins)} twins of {seconds:.1f} CPU s, {shapes}\n")
        print("| | " + " | ".join(f"t = {mark}" for mark in marks) + " |\n|---|" + "---|" * len(marks))
        for row in columns[0]:
            print(f"| {row} | " + " | ".join(str(column[row]) for column in columns) + " |")
    if {"main", "ensemble"} <= results.keys():
        for mark in MARKS[:2]:
            gains = log_true(results["main"], mark) - log_true(results["ensemble"], mark)
            error = gains.std(ddof=1) / np.sqrt(len(gains))
            print(f"\nt = {mark}: mpido's lead in log P(true) is {gains.mean():.3f} +- {error:.3f}")
    reliability({name: results[name] for name in ("main", "ensemble") if name in results} or results, path)

"""The measured part of docs/performance.md."""

import platform
import re
from functools import partial
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from mpido.kernels.simd import LANES
from mpido.parallel.launch import cores

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARKS = ("<!-- written by benchmarks/speed.py -->", "<!-- end of what it writes -->")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()}, {cores()} cores, vectors of {LANES} doubles"


def at_least(what, value, bound, detail=""):
    return what, f"{value:.3g}", f">= {bound}", "yes" if value >= bound else "**no**", detail


def at_most(what, value, bound, detail=""):
    return what, f"{value:.3g}", f"<= {bound}", "yes" if value <= bound else "**no**", detail


def without_aim(what, value, detail=""):
    return what, f"{value:.3g}", "", "", detail


def not_measured(what):
    return what, "not measured", "", "", ""


def evolution(found):
    ours, yardstick = found["do"], found["yardstick"]
    if yardstick:
        yield at_least(
            "Speed-up over the yardstick", yardstick / ours, 6, f"{ours:.2f} s against {yardstick:.2f} s"
        )
    else:
        yield not_measured("Speed-up over the yardstick")
    runs = sorted(found["members"], key=lambda run: run[0] / run[1])
    (ours, members), ratios = runs[len(runs) // 2], [own / theirs for own, theirs in runs]
    detail = (
        f"{ours:.1f} s against {members:.1f} s; {len(runs)} runs gave {ratios[0]:.2f} to {ratios[-1]:.2f}"
    )
    yield at_most("Cost of a run against 10 members", ours / members, 1.5, detail)
    yield at_most("32 modes against 8, where one Gaussian fits", found["ranks"][1] / found["ranks"][0], 6)


def peers(found):
    for name in ("JAX-CFD", "icoFoam"):
        what, peer = f"One member: speed-up over {name}", found.get(name)
        if not peer:
            yield not_measured(what)
            continue
        ours, best = found["mpido"]["trials"][0] | {"seconds": peer["ours"]}, peer["best"]
        both = " against ".join(f"{t['seconds']:.3f} s, error {t['error']:.1e}" for t in (ours, best))
        yield at_least(what, best["seconds"] / ours["seconds"], 1.5, f"{both} ({best['settings']})")


def ensemble(found):
    ours, theirs = found["seconds"]
    what = f"Speed-up over an ensemble Kalman filter of {found['members']} members"
    yield without_aim(what, theirs / ours, f"{ours:.1f} s against {theirs:.1f} s")


def mixture(found):
    for name, fits in found.items():
        ours, theirs = fits["mpido"], fits["scikit-learn"]
        detail = f"{ours['seconds']:.2f} s against {theirs['seconds']:.0f} s"
        yield at_least(f"Mixture, {name}: speed-up", theirs["seconds"] / ours["seconds"], 100, detail)
        detail = f"{ours['components']} components against {theirs['components']}"
        yield at_least(
            "... lead in held-out log-likelihood", ours["held_out"] - theirs["held_out"], -0.02, detail
        )


def full(found):
    (ours, released), phases, what = found["walls"], found["phases"], "The full run: speed-up over 0.1.0"
    if released:
        yield at_least(what, released / ours, 2.5, f"{ours:.0f} s against {released:.0f} s, on two ranks")
    else:
        yield not_measured(what)
    for phase, bound in (("filter", 10), ("prior", 15), ("write", 3)):
        yield at_most(f"... its share, %: {phase}", 100 * phases[phase] / phases["total"], bound)
    yield at_most("Memory of its largest rank, MB", found["megabytes"], 1000)


def throughput(what, bound, found):
    ratio = 50 * fmean(found["alone"]) / fmean(found["shared"])
    detail = " s against ".join(", ".join(f"{t:.0f}" for t in found[runs]) for runs in ("shared", "alone"))
    yield at_least(f"{what} on two ranks, % throughput", ratio, bound, f"{detail} s")


def lockstep(share):
    yield without_aim("Two ranks that only wait for each other, %", 100 * share, "nothing is split or sent")


def sizes(found):
    measures = {
        "seconds": ("time for a step", "s"),
        "megabytes": ("memory for a step", "MB"),
        "prior": ("memory for a KL prior", "MB"),
    }
    for size in ("cells", "samples"):
        for key, (what, unit) in measures.items():
            large, usual = found[size][key], found["paper"][key]
            yield at_most(
                f"Ten times the {size}: {what}", large / usual, 13, f"{large:.4g} against {usual:.3g} {unit}"
            )
    yield at_most(
        "32 modes against 8, with third moments",
        found["32 modes"]["seconds"] / found["8 modes"]["seconds"],
        25,
    )


def memory(found):
    growth = 100 * (found["1000"] / found["100"] - 1)
    yield at_most("Memory growth from cycle 100 to 1,000, %", growth, 5, f"from {found['100']:.0f} MB")


def start(seconds):
    yield at_most("Start to first step, s", seconds, 5, "two ranks, until the first steps are stored")


ROWS = {
    **{rows.__name__: rows for rows in (full, evolution, peers, ensemble, mixture, sizes, memory, start)},
    "five": partial(throughput, "Five candidates", 90),
    "split": partial(throughput, "One candidate", 80),
    "split_fixed": partial(throughput, "One candidate, held at 9 modes,", 80),
    "lockstep": lockstep,
}


def kernel_rows(roofline):
    flops, traffic = roofline["peaks"]
    for name, kernel in roofline["kernels"].items():
        rates = kernel["flops"] / kernel["seconds"], kernel["bytes"] / kernel["seconds"]
        cells = (
            f"{rate / 1e9:.1f} ({rate / peak:.0%})"
            for rate, peak in zip(rates, (flops, traffic), strict=True)
        )
        yield name, f"{kernel['seconds'] * 1e3:.2f}", *cells
    yield "measured peak", "", f"{flops / 1e9:.0f}", f"{traffic / 1e9:.0f}"


def plot(found, path):
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    right.set_visible("full" in found)
    for name, peer in found.get("peers", {}).items():
        stable = [(trial["seconds"], trial["error"]) for trial in peer["trials"] if trial["error"] < 1]
        left.loglog(*zip(*stable, strict=True), "o", label=name)
    left.set(xlabel="CPU seconds", ylabel="greatest error", title="One member: a carried vortex on 320 x 120")
    left.legend()
    phases = {
        name: seconds for name, seconds in found.get("full", {}).get("phases", {}).items() if name != "total"
    }
    right.barh(list(phases)[::-1], list(phases.values())[::-1])
    right.set(xlabel="seconds, mean over two ranks", title="The full obstacle run")
    figure.savefig(path, dpi=90)


def write_page(found):
    rows = [row for name, make in ROWS.items() if name in found for row in make(found[name])]
    rows += [not_measured(f"The part `{name}`") for name in ROWS if name not in found]
    parts = [
        f"Machine: {machine()}.",
        table(["What", "Measured", "Aim", "Met", "Detail"], rows),
        "![Peers, and the phases of a run](performance.png)",
        table(
            ["Kernel", "ms", "Gflop/s (of peak)", "GB/s (of peak)"],
            kernel_rows(found["evolution"]["roofline"]),
        ),
    ]
    plot(found, DOCS / "performance.png")
    page = DOCS / "performance.md"
    before, after = page.read_text().split(MARKS[0])[0], page.read_text().split(MARKS[1])[1]
    page.write_text("\n\n".join([before + MARKS[0], *parts, MARKS[1] + after]))
    print(*parts, sep="\n\n")

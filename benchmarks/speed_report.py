"""The measured part of docs/performance.md."""

import platform
import re
from pathlib import Path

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


def target_rows(found):
    """Yield what was measured, its value, the bound, whether that is a least value, and the detail."""
    do, sizes, full, peers = found["evolution"], found["sizes"], found["full"], dict(found["peers"])
    if do["yardstick"]:
        detail = f"{do['do']:.2f} s against {do['yardstick']:.2f} s"
        yield "Speed-up over the serial yardstick", do["yardstick"] / do["do"], 6, True, detail
    yield "Cost against 10 members", do["do"] / do["members"], 3, False, f"they take {do['members']:.2f} s"
    (ours,) = peers.pop("mpido")
    for name, trials in peers.items():
        equal = [trial for trial in trials if trial["error"] < 1.5 * ours["error"]]
        best = min(equal, key=lambda t: t["seconds"]) if equal else min(trials, key=lambda t: t["error"])
        detail = "; ".join(f"{trial['seconds']:.2f} s, error {trial['error']:.1e}" for trial in (ours, best))
        yield (
            f"One member: speed-up over {name}",
            best["seconds"] / ours["seconds"],
            1,
            True,
            f"{detail} ({best['settings']})",
        )
    for name, fits in found["mixture"].items():
        mine, theirs = fits["mpido"], fits["scikit-learn"]
        detail = f"{mine['seconds']:.2f} s against {theirs['seconds']:.0f} s"
        yield f"Mixture, {name}: speed-up", theirs["seconds"] / mine["seconds"], 100, True, detail
        detail = f"{mine['components']} components against {theirs['components']}"
        yield (
            "... lead in held-out log-likelihood",
            mine["held_out"] - theirs["held_out"],
            -0.02,
            True,
            detail,
        )
    for phase, bound in (("filter", 10), ("prior", 15), ("write", 3)):
        detail = f"of {full['total']:.0f} s on two ranks"
        yield f"Share of the full run, %: {phase}", 100 * full[phase] / full["total"], bound, False, detail
    yield "Memory of its largest rank, MB", full["megabytes"], 1000, False, ""
    for part, what, bound in (
        ("five", "Five candidates on two ranks", 90),
        ("split", "One candidate on two ranks", 80),
    ):
        shared, alone = found[part]["shared"]["total"], found[part]["alone"]
        yield (
            f"{what}, % throughput",
            50 * alone / shared,
            bound,
            True,
            f"{shared:.0f} s against {alone:.0f} s",
        )
    for size in ("cells", "samples"):
        for key, what, unit in (("seconds", "time for a step", "s"), ("megabytes", "memory", "MB")):
            large, usual = sizes[size][key], sizes["paper"][key]
            yield (
                f"Ten times the {size}: {what}",
                large / usual,
                13,
                False,
                f"{large:.4g} against {usual:.3g} {unit}",
            )
    yield (
        "32 modes against 8: time for a step",
        sizes["32 modes"]["seconds"] / sizes["8 modes"]["seconds"],
        25,
        False,
        "",
    )
    early, late = found["memory"]["100"], found["memory"]["1000"]
    yield (
        "Memory growth from cycle 100 to 1,000, %",
        100 * (late / early - 1),
        5,
        False,
        f"from {early:.0f} MB",
    )
    yield "Start to first step, s", found["start"], 5, False, "two ranks, to the end of a one-step prior"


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
    for name, trials in found["peers"].items():
        stable = [(trial["seconds"], trial["error"]) for trial in trials if trial["error"] < 1]
        left.loglog(*zip(*stable, strict=True), "o", label=name)
    left.set(xlabel="CPU seconds", ylabel="greatest error", title="One member: a carried vortex on 320 x 120")
    left.legend()
    phases = {name: seconds for name, seconds in found["full"].items() if name not in ("total", "megabytes")}
    right.barh(list(phases)[::-1], list(phases.values())[::-1])
    right.set(xlabel="seconds, mean over two ranks", title="The full obstacle run")
    figure.savefig(path, dpi=90)


def write_page(found):
    rows = [
        (
            what,
            f"{value:.3g}",
            f"{'>=' if least else '<='} {bound}",
            "yes" if (value >= bound) == least else "**no**",
            detail,
        )
        for what, value, bound, least, detail in target_rows(found)
    ]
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

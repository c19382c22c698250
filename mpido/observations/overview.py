"""What `mpido observations` says about the readings that it has kept and left out."""

from collections import Counter

import pandas as pd

from mpido.observations.compact import repeats
from mpido.observations.packed import PackedReadings


def overview(readings: PackedReadings) -> list[str]:
    """Describe the files, the counts, and the ranges of the values, the times and the places."""
    reasons = "".join(f", {count:,} {reason}" for reason, count in readings.rejected.items())
    read = len(readings) + readings.left_out.total()
    lines = [*readings.notes, f"{read:,} read: {len(readings):,} kept{reasons}"]
    if not len(readings):
        return lines
    counts, lows, highs = _ranges(readings)
    lines += [
        f"  {name}: {counts[name]:,} from {low:g} to {high:g}"
        for name, low, high in zip(lows.index, lows["value"], highs["value"], strict=True)
    ]
    form = "%Y-%m-%dT%H:%M:%SZ" if readings.dated else "g"
    times = len(readings) - repeats(readings.table, ["time"]).sum()  # they are in order
    lines.append(f"  times: {times:,} from {lows['time'].min():{form}} to {highs['time'].max():{form}}")
    if (unplaced := readings.lacking("x").sum()) < len(readings):
        x, y = ("longitude", "latitude") if readings.geographic else ("x", "y")
        across, up = (f"{lows[axis].min():g} to {highs[axis].max():g}" for axis in "xy")
        lines.append(f"  {x} {across}, {y} {up}")
    if readings.dated and unplaced:
        lines.append(f"{unplaced:,} readings have no position, which a run needs: give --position LON LAT")
    if count := readings.lacking("error").sum():
        lines.append(f"{count:,} readings have no error: a run learns it, unless you give --error NAME=SIGMA")
    return lines


def _ranges(readings: PackedReadings) -> tuple[Counter[str], pd.DataFrame, pd.DataFrame]:
    """Return each variable's count, and the least and greatest of its times, places and values."""
    counts: Counter[str] = Counter()
    lows = highs = pd.DataFrame()
    for block in readings.blocks():
        groups = block.table.groupby("variable")[["time", "x", "y", "value"]]
        counts.update(groups.size().to_dict())
        lows = pd.concat([lows, groups.min().rename(index=str)]).groupby(level=0).min()
        highs = pd.concat([highs, groups.max().rename(index=str)]).groupby(level=0).max()
    return counts, lows, highs

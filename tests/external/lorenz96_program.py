"""Lorenz-96 as a separate program: lorenz96_program.py STATE PARAMETERS START END MEMBER [WORDS...]

It needs no library, so that it starts quickly. The file is NetCDF-3 and ends in X and `memory`, which holds
the time, the member's number and a running mean that mpido never sees. Parameters can make it misbehave.
"""

import json
import os
import struct
import sys
import time

SIZE, STEP = 16, 0.05


def rate(x, forcing):
    return [(x[(k + 1) % SIZE] - x[k - 2]) * x[k - 1] - x[k] + forcing for k in range(SIZE)]


def advance(x, forcing, span):
    steps = max(round(span / STEP), 1)
    h = span / steps
    for _ in range(steps):
        a = rate(x, forcing)
        b = rate([v + h / 2 * r for v, r in zip(x, a, strict=True)], forcing)
        c = rate([v + h / 2 * r for v, r in zip(x, b, strict=True)], forcing)
        d = rate([v + h * r for v, r in zip(x, c, strict=True)], forcing)
        x = [v + h / 6 * (p + 2 * q + 2 * r + s) for v, p, q, r, s in zip(x, a, b, c, d, strict=True)]
    return x


def misbehave(given, member, end):
    """Return the fault that is due, after doing those that need no more."""
    if member not in given.get("victims", ()) or abs(end - given["at"]) > 1e-9:
        return None
    if "once" in given:
        try:
            os.close(os.open(f"{given['once']}-{member}", os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return None
    print("x" * 200_000, "\nCFL number too large", flush=True)
    if given["fault"] == "crash":
        sys.exit(3)
    if given["fault"] == "segfault":
        os.kill(os.getpid(), 11)
    if given["fault"] == "idle":
        sys.exit(0)
    if given["fault"] == "hang":
        if os.fork() == 0:
            os.setsid()  # as a daemon would
        with open(given["processes"], "a") as file:  # noqa: PTH123
            print(os.getpid(), file=file)
        time.sleep(100)
    return given["fault"]


def main(state, parameters, start, end, member, *words):
    with open(parameters) as file:  # noqa: PTH123
        given, start, end, member = json.load(file), float(start), float(end), int(member)
    fault = misbehave(given, member, end)
    with open(state, "r+b") as file:  # noqa: PTH123
        file.seek(-16 * SIZE, os.SEEK_END)
        values = struct.unpack(f">{2 * SIZE}d", file.read())
        x, (then, owner, mean, *rest) = values[:SIZE], values[SIZE:]
        if owner >= 0 and abs(then - start) > 1e-9:
            sys.exit(f"this file is of t = {then}, and not of {start}")
        x = advance(x, given["F"] + given.get("feedback", 0) * mean, end - start)
        x[3] = float("nan") if fault == "nan" else x[3]
        file.seek(-16 * SIZE, os.SEEK_END)
        file.write(struct.pack(f">{2 * SIZE}d", *x, end, member, (mean + x[0]) / 2, *rest))
        if fault == "truncate":
            file.truncate(40)
    if "diary" in given:
        with open(given["diary"], "a") as file:  # noqa: PTH123
            entry = {"member": member, "owner": owner, "end": end, "words": words, "given": given}
            print(json.dumps(entry), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])

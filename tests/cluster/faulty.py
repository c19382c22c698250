"""The real command with one fault: faulty.py RANK MODULE:FUNCTION CALL (raise|SIGNAL) WORDS..."""

import importlib
import itertools
import os
import signal
import sys
import time
from functools import reduce

from mpido.cli.main import main
from mpido.parallel.launch import launcher_rank

rank, place, call, fault, *words = sys.argv[1:]
module, _, name = place.partition(":")
*owners, name = name.split(".")
owner = reduce(getattr, owners, importlib.import_module(module))
sound, calls = getattr(owner, name), itertools.count(1)


def unsound(*arguments, **options):
    if next(calls) == int(call):
        print("fault at", time.time(), file=sys.stderr, flush=True)
        if fault == "raise":
            raise ZeroDivisionError("a planted fault")
        os.kill(os.getpid(), signal.Signals[fault])
    return sound(*arguments, **options)


if (launcher_rank() or 0) == int(rank):
    setattr(owner, name, unsound)
sys.exit(main(words))

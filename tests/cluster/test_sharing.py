"""Large arrays reach every rank, whatever room a node's temporary folder has."""

from support import on_ranks

PROGRAM = """
import resource, signal, tempfile
import numpy as np
from mpi4py import MPI
from mpido.parallel.sharing import broadcast

def check():
    arrays = [np.arange(140_001.0) + k for k in range(40)]
    np.testing.assert_array_equal(broadcast(MPI.COMM_WORLD, None if MPI.COMM_WORLD.rank else arrays), arrays)

check()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, 10**7))
check()
tempfile.tempdir = "gone"
check()
"""


def test_a_full_or_missing_temporary_folder_changes_nothing(tmp_path):
    on_ranks(2, "-m", "mpi4py", "-c", PROGRAM, cwd=tmp_path)

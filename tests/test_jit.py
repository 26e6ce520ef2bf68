import os
import subprocess
import sys

PROGRAM = """
import sys
import numba
from kaldi_qlm.jit import kernel

@kernel
def double(x):
    return x + x

x = eval(sys.argv[1])
assert double(x) == x + x and type(double(x)) is type(x)
print(len(double.stats.cache_hits))
assert "numba.np.random.generator_methods" not in sys.modules or not double.stats.cache_hits
# Compiling must still work behind a load.
assert numba.njit(lambda: sorted(set([2, 1])))() == [1, 2]
"""


def start(directory, value, **environment):
    command = [sys.executable, directory / "program.py", value]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)


def test_jobs_that_start_together_share_one_cache(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    for hits in ("0\n", "1\n"):
        jobs = [start(tmp_path, value) for value in ("3", "0.5", "2j")]
        assert [(job.communicate()[0], job.returncode) for job in jobs] == [(hits, 0)] * 3


def test_kernels_run_with_nowhere_to_cache(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # A file in a directory's place keeps even root from writing there.
    (tmp_path / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "__pycache__"))
    assert [start(tmp_path, "3", **nowhere).communicate()[0] for _ in range(2)] == ["0\n"] * 2

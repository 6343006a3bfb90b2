"""What using Hemostream does to the process that it runs in."""

import os
import platform
import subprocess
import sys

import pytest

MAPS_LARGE_BLOCKS = """
import ctypes
class Info(ctypes.Structure):
    _fields_ = [(f"field{at}", ctypes.c_size_t) for at in range(10)]
libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Info
libc.mallopt(-3, 2**17)
{work}
before = libc.mallinfo2().field3
blocks = [bytes(2**24) for _ in range(8)]
print(libc.mallinfo2().field3 > before)
"""


def python(script, **variables):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name} | variables
    return subprocess.run(
        [sys.executable, "-P", "-c", script], env=environment, capture_output=True, text=True, check=True
    )


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc's allocator is tuned.")
def test_the_api_leaves_its_callers_allocator_alone_and_the_command_tunes_its_own(cohort, tmp_path):
    """The caller has asked for large blocks to be mapped one by one."""
    folders = f"{str(tmp_path)!r}, {str(cohort.folder)!r}"
    call = f"from hemostream import api; api.update({folders}, api.UpdateSettings(method='lda'))"
    command = f"from hemostream.cli.main import main; main(['inspect', {str(cohort.folder)!r}])"
    assert python(MAPS_LARGE_BLOCKS.replace("{work}", call)).stdout.split()[-1] == "True"
    assert python(MAPS_LARGE_BLOCKS.replace("{work}", command)).stdout.split()[-1] == "False"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux's torch has GNU's OpenMP.")
@pytest.mark.parametrize(
    ("variables", "rounds"), [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_openmp_spins_only_briefly_unless_the_user_has_chosen(variables, rounds):
    settings = python("from hemostream.api import simulate", OMP_DISPLAY_ENV="verbose", **variables).stderr
    assert f"GOMP_SPINCOUNT = '{rounds}'" in settings

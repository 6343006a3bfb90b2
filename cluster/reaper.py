"""Ending what a local Ray leaves when its command is killed. Its agents would otherwise linger for a minute."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def reaping(home: str) -> Iterator[None]:
    """Start this file as a process, which waits for its input to close: at the block's end, or at this one's death."""
    with subprocess.Popen([sys.executable, "-P", __file__, home], stdin=subprocess.PIPE, start_new_session=True):
        yield


def _reap(home: str) -> None:
    """Only that Ray's processes were started with this temporary home."""
    sys.stdin.read()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME") == home:
                process.kill()
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    _reap(sys.argv[1])

"""What every layer needs, and which knows nothing of smears, models or Ray."""

import os

# Between two products, OpenMP's threads spin for 300,000 rounds before they sleep. With a second job on the same cores
# each then waits for a thread that is not running, and both take 25 times as long. The runtime reads this variable
# once, when torch loads it, so it is set before any other module of ours is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

REAL_HOME = "HEMOSTREAM_REAL_HOME"
"""A local Ray starts with a temporary home. Its workers get the user's back before they look for keys or a cache."""
if REAL_HOME in os.environ:
    os.environ["HOME"] = os.environ.pop(REAL_HOME)

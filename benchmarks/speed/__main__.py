"""Time Hemostream beside its alternatives, and print each ratio.

    python benchmarks/speed COHORT [--images DIR] [--cells DIR] [--ensemble DIR] [--larger COHORT...] [--only PART...]

COHORT needs tasks, a year of dates, and feature vectors in bags of one size. A part without its data is left out.
"""

import argparse
import tempfile
from pathlib import Path

import commands
import fine_tuning
import images
import processes
import streams
import training
from timing import machine

PARTS = {
    training.peer: "cohort",
    training.race: "cohort",
    training.convolutions: "cohort",
    streams.daily: "cohort",
    processes.shared: "cohort",
    processes.train: "cohort",
    processes.sweep: "cohort",
    images.ingest: "images",
    images.ensemble: "ensemble",
    fine_tuning.step: "cohort",
    commands.start: "cohort",
    streams.scale: "larger",
    commands.others: "cohort",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--images", type=Path, help="a folder of cell images for each sample")
    parser.add_argument("--cells", type=Path, help="a few hundred labelled cell images, as `ensemble` takes them")
    parser.add_argument("--ensemble", type=Path, help="a finished output of `hemostream ensemble --preset quick`")
    parser.add_argument("--larger", type=Path, nargs="+", help="cohorts with more samples, or more cells")
    parser.add_argument("--only", nargs="+", choices=[part.__name__ for part in PARTS])
    parser.add_argument("--rounds", type=int, default=3, help="runs that a long work's median is taken over")
    given = parser.parse_args()
    print(machine(), flush=True)
    for part, data in PARTS.items():
        if given.only and part.__name__ not in given.only:
            continue
        if not getattr(given, data):
            print(f"Without --{data}, {part.__name__} is left out.")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            given.out = Path(scratch)
            part(given)


if __name__ == "__main__":
    main()

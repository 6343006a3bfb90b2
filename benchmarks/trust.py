"""Measure review, alerts and explanations on the runs of the default method that suite.py has made.

    python benchmarks/trust.py DIR [--witnesses SUITE/rare/witnesses.csv --seed 0] [--change 2025-09-03]

DIR is the --out of suite.py. `witnesses.csv` lists the abnormal cells of that seed's `rare`, as patient_id and cell.
"""

import argparse
import csv
import datetime as dt
import tempfile
from pathlib import Path

import numpy as np

from hemostream import api
from hemostream.cli.terminal import show_table
from hemostream.evaluation.drift import alarms
from hemostream.evaluation.predictions import Predictions
from hemostream.sim.folder import Run

KNOWN_SAMPLES = 50
TOP_CELLS = 10


def show_alerts(streams: dict[str, list[Run]]) -> None:
    rows = []
    for stream, runs in streams.items():
        scored = list(Predictions.concat(run.scored.predictions for run in runs))
        hits = [row["label"] in row["alert"] for row in scored]
        others = [(len(row["alert"]) - hit) / (len(row["classes"]) - 1) for row, hit in zip(scored, hits, strict=True)]
        rows.append([stream, str(len(hits)), f"{np.mean(hits):.3f}", f"{1 - np.mean(others):.3f}"])
    print("Alerts for every class, on the later half of each stream:")
    show_table(["Stream", "Samples", "Sensitivity", "Specificity"], rows)


def flags(run: Run, change: dt.date | None) -> tuple[list[bool], list[bool]]:
    """Of arrivals before any `change`: those of learned classes once enough samples are, and those of others."""
    learned = np.cumsum([0, *(step.learned for step in run.steps)])
    rows = [row for row in run.predictions.where(phase="arrival") if learned[row["step"] - 1] >= KNOWN_SAMPLES]
    rows = [row for row in rows if not change or row["date"] < change]
    known, new = (
        [row["novelty"] > 1 for row in rows if (row["label"] in row["classes"]) == own] for own in (True, False)
    )
    return known, new


def show_flags(streams: dict[str, list[Run]], change: dt.date | None) -> None:
    rows = []
    for stream, runs in streams.items():
        own = change if stream == "drift" else None
        known, new = (np.concatenate(parts) for parts in zip(*(flags(run, own) for run in runs), strict=True))
        days = [day for run in runs for day in alarms(run.predictions)]
        rows.append([stream, f"{known.mean():.3f}", f"{new.sum():.0f} of {len(new)}", " ".join(map(str, days))])
    print("Unfamiliar arrivals:")
    show_table(["Stream", "Learned classes", "New classes", "Drift alarms"], rows)
    for run in streams.get("drift", []) if change else []:
        first_day = run.predictions.where(phase="arrival", date=change).column("novelty")
        print(f"On the day of the change: {sum(own > 1 for own in first_day)} of {len(first_day)}.")


def show_witnesses(run: Run, table: Path) -> None:
    with table.open() as file:
        witnesses = {(row["patient_id"], int(row["cell"])) for row in csv.DictReader(file)}
    ill = {name for name, _ in witnesses}
    right = {row["sample_id"]: row["label"] for row in run.holdout.predictions if row["label"] == row["predicted"]}
    names = sorted(right.keys() & ill)
    with tempfile.TemporaryDirectory() as out:
        api.explain(run.folder, run.config["cohort"], out, api.ExplainSettings(samples=names))
        cells = api.load(out).tables["cells"]
    for title, column in (("weight", lambda name: f"weight_{right[name]}"), ("attention", lambda name: "attention")):
        found = []
        for name in names:
            values = cells.filter(np.array(cells["sample_id"]) == name)[column(name)].to_numpy()
            found += [(name, cell) in witnesses for cell in np.argsort(-values)[:TOP_CELLS].tolist()]
        print(
            f"Witnesses among the top {TOP_CELLS} cells by {title}, in {len(names)} correct calls: {np.mean(found):.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--witnesses", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--change", type=dt.date.fromisoformat, help="the day on which `drift` gets its new scanner")
    given = parser.parse_args()
    streams = {}
    for stream in sorted((given.folder / "runs").iterdir()):
        runs = [Run(folder) for folder in sorted(stream.glob("sketch-*"))]
        streams[stream.name] = [run for run in runs if not run.settings.covariates]
    show_alerts(streams)
    show_flags(streams, given.change)
    if given.witnesses:
        show_witnesses(next(run for run in streams["rare"] if run.settings.seed == given.seed), given.witnesses)


if __name__ == "__main__":
    main()

"""How soon commands answer, and the time of every other call on a tiny and a large input."""

import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from timing import finish, in_turns, process, seconds, show

from hemostream import api
from hemostream.cli.terminal import show_table
from hemostream.data.store import Cohort
from hemostream.data.synthetic import write_synthetic
from hemostream.evaluation.summary import summarise

IN_PROCESS = api.Resources(ray=False)
SHORT_PLAN = api.PlanSettings(seeds=1, budgets=[5000])


def _command(*arguments: object, fails: bool = False) -> None:
    finish(process(*arguments), fails=fails)


def start(given: Namespace) -> None:
    """Whole processes. The model has learned all but the cohort's last weeks, and gets a further day each time."""
    cohort, model, today = Cohort(given.cohort), given.out / "model", given.out / "today"
    days = sorted({sample.diagnosed for sample in cohort.samples})
    api.update(model, given.cohort, api.UpdateSettings(as_of=days[-30]))
    coming = iter(days[-29:])
    _write_files(cohort, [sample.sample_id for sample in cohort.samples if sample.diagnosed == days[-29]], today, "npy")
    times = in_turns(
        {
            "--help": lambda: _command("--help"),
            "A settings error": lambda: _command("simulate", "x", "--out", "y", "--budget", "-1", fails=True),
            "predict": lambda: _command("predict", model, today, "--out", given.out / "today.csv"),
            "update": lambda: _command("update", model, given.cohort, "--as-of", next(coming)),
            "torch": lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True),
        },
        5,
    )
    for name in ("--help", "A settings error"):
        print(f"{name}: {times[name]:.2f} s.")
    for name in ("predict", "update"):
        show(f"{name} of one day", times[name], "importing torch", times["torch"], cost=True)


def others(given: Namespace) -> None:
    """Through the API, with everything imported, on synthetic cohorts. The larger has ten times the samples."""
    tiny, tenfold = (write_synthetic(given.out / str(scale), scale=scale, cells=100) for scale in (0.1, 1))
    api.simulate(tiny.folder, given.out / "warming", api.SimulationSettings(method="lda"), IN_PROCESS)
    small, large = _calls(tiny, given.out / "small"), _calls(tenfold, given.out / "large")
    header = ["Seconds", *(f"{len(cohort.samples):,} samples" for cohort in (tiny, tenfold))]
    show_table(header, [[name, f"{small[name]:.2f}", f"{large[name]:.2f}"] for name in small])


def _calls(cohort: Cohort, out: Path) -> dict[str, float]:
    names, times = list(cohort.places), {}
    out.mkdir()
    (labels := out / "labels.csv").write_text(
        "".join(["id,label\n", *(f"{sample.sample_id},{sample.label}\n" for sample in cohort.samples)])
    )
    for kind in ("npy", "h5", "pt", "parquet"):
        source = _write_files(cohort, names, out / kind, kind)
        times[f"ingest, .{kind}"] = seconds(lambda: api.ingest(source, labels, out / f"from-{kind}"))  # noqa: B023
    monthly = api.SimulationSettings(arrivals="monthly")
    times["simulate, monthly"] = seconds(lambda: api.simulate(cohort.folder, out / "run", monthly, IN_PROCESS))
    run = api.load(out / "run")
    patient = next(sample.sample_id for sample in cohort.samples if sample.split == "train")
    calls = {
        "audit": lambda: api.audit(cohort.folder),
        "plan, one seed and one budget": lambda: api.plan(cohort.folder, out / "plan", SHORT_PLAN, IN_PROCESS),
        "evaluate": lambda: api.evaluate(run.folder, cohort.folder, out / "evaluation"),
        "explain, every sample": lambda: api.explain(run.folder, cohort.folder, out / "why"),
        "metrics, monthly": lambda: summarise(run.predictions),
        "report, monthly": lambda: api.report(run.folder),
        "predict, every sample": lambda: api.predict(run.folder, cohort.folder, out / "all.csv"),
        "versions and restore": lambda: api.restore(run.folder, api.versions(run.folder).current),
        "forget, in a cohort and a model": lambda: api.forget(patient, [out / "from-npy", run.folder]),
    }
    return times | {name: seconds(call) for name, call in calls.items()}


def _write_files(cohort: Cohort, names: list[str], folder: Path, kind: str) -> Path:
    folder.mkdir()
    if kind == "parquet":
        columns = (cohort.batch(name).select(["features"]) for name in names)
        batches = [own.append_column("id", pa.repeat(name, len(own))) for name, own in zip(names, columns, strict=True)]
        pq.write_table(pa.Table.from_batches(batches), folder / "cells.parquet", row_group_size=20_000)
        return folder / "cells.parquet"
    for name in names:
        path, cells = folder / f"{name}.{kind}", cohort.cells(name)
        if kind == "h5":
            with h5py.File(path, "w") as file:
                file["features"] = cells
        else:
            np.save(path, cells) if kind == "npy" else torch.save(torch.tensor(cells), path)
    return folder

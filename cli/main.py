"""The `hemostream` command."""

import argparse
import importlib
import io
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import api
from ..core.allocator import keep_freed_memory
from ..core.errors import cause_of, is_out_of_memory
from ..core.progress import log
from .options import add_settings, read_settings


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)  # A progress bar replaces sys.stderr while it shows.


_NOTICES = _Notices()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = command_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.path.append(str(Path.cwd()))  # For a user's own method. Last, so that their files shadow no package.
    keep_freed_memory()
    log.addHandler(_NOTICES)
    log.setLevel(logging.INFO)
    try:
        settings = read_settings(arguments, arguments.kinds)
        module, _, function = arguments.call.partition(".")
        getattr(importlib.import_module(f".{module}", __package__), function)(arguments, *settings)
    except (api.HemostreamError, OSError) as error:
        from .terminal import whole_list  # Imports rich, which --help need not wait for.

        listed = whole_list(getattr(error, "problems", ()))
        print(*getattr(error, "__notes__", ()), f"Error: {error}", *listed, sep="\n", file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        print(f"Error: {cause_of(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to go on.", file=sys.stderr)
        return 130
    return 0


def command_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hemostream", description="Replay a laboratory's archive of blood smears to models that keep learning."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = _command(commands, "demo", "demo.demo", "compare four methods on a synthetic cohort", [api.Resources])
    demo.add_argument("--out", type=Path, metavar="DIR", help="folder (default: hemostream-demo, -suite or -images)")
    instead = demo.add_mutually_exclusive_group()
    instead.add_argument("--suite", action="store_true", help="compare three methods on four kinds of synthetic stream")
    instead.add_argument("--images", action="store_true", help="only draw the tutorial's cell images")

    ingest = _command(
        commands,
        "ingest",
        "commands.ingest",
        "store images or features as a cohort",
        [api.IngestSettings, api.Resources],
    )
    ingest.add_argument(
        "source", type=Path, help="a folder of images, or a feature file, for each sample; or a table of cells"
    )
    ingest.add_argument("--labels", type=Path, required=True, metavar="TABLE", help="CSV, TSV, Excel or Parquet")
    ingest.add_argument("--out", type=Path, required=True, metavar="COHORT", help="folder to write")

    _command(commands, "inspect", "commands.inspect", "describe and audit a cohort", []).add_argument(
        "cohort", type=Path
    )

    _job(commands, "simulate", "commands.simulate", "replay a cohort to one method", api.SimulationSettings)
    _job(commands, "sweep", "commands.sweep", "run a grid of simulations in parallel", api.SweepSettings)
    _job(commands, "plan", "commands.plan", "recommend how often to update, and with how much memory", api.PlanSettings)
    tune = commands.add_parser("tune", help="search settings with Optuna").add_subparsers(required=True, metavar="WHAT")
    _job(tune, "budget", "commands.tune_budget", "search training settings along a ladder of K", api.SearchSettings)
    _job(commands, "ensemble", "ensemble.ensemble", "train the ensemble-ALL cell classifier", api.EnsembleSettings)
    _job(tune, "ensemble", "ensemble.tune", "the ensemble's steps up to its search", api.EnsembleSettings)

    report = _command(
        commands,
        "report",
        "commands.report",
        "write one page for runs, sweeps, a search, or a log and its cohort",
        [api.ReportSettings],
    )
    report.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    report.add_argument("--out", type=Path, metavar="FILE", help="default: report.html in DIR, or here for several")
    dashboard = _command(commands, "dashboard", "clusters.dashboard", "serve a search's or a sweep's trials", [])
    dashboard.add_argument("folder", type=Path, metavar="DIR")
    dashboard.add_argument("--port", type=int, default=8080, help="on 127.0.0.1; 0 takes a free one (default: 8080)")
    doctor = _command(commands, "doctor", "clusters.doctor", "check that a cluster can run jobs", [api.Resources])
    doctor.add_argument("folders", type=Path, nargs="*", metavar="DIR", help="storage that all nodes should share")
    _service_commands(commands)
    return parser


def _service_commands(commands: Any) -> None:
    update = _command(
        commands, "update", "service.update", "teach a model a cohort's new diagnoses", [api.UpdateSettings]
    )
    predict = _command(commands, "predict", "service.predict", "diagnose samples with a model", [api.PredictSettings])
    versions = _command(commands, "versions", "service.versions", "list a model's versions", [])
    restore = _command(commands, "restore", "service.restore", "make an earlier version the current one", [])
    evaluate = _command(commands, "evaluate", "commands.evaluate", "score a model on a cohort", [api.EvaluateSettings])
    explain = _command(commands, "explain", "service.explain", "write a page on each diagnosis", [api.ExplainSettings])
    for parser in (update, predict, versions, restore, evaluate, explain):
        parser.add_argument("model", type=Path, help="a model folder, or the run that holds one")
    for parser in (update, evaluate):
        parser.add_argument("cohort", type=Path)
    for parser in (predict, explain):
        parser.add_argument("source", type=Path, help="a cohort, feature files, or folders of images")
    for parser in (evaluate, explain):
        parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder to write")
    predict.add_argument("--out", type=Path, required=True, metavar="FILE", help=".csv or .parquet")
    restore.add_argument("version", type=int)

    forget = _command(commands, "forget", "service.forget", "remove a patient from cohorts, models, runs and logs", [])
    allow = _command(commands, "allow", "service.allow", "let a forgotten id be stored and learned again", [])
    for parser in (forget, allow):
        parser.add_argument("patient", help="the patient's id")
        parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")


def _command(commands: Any, name: str, call: str, summary: str, kinds: Sequence[Any]) -> argparse.ArgumentParser:
    """`call` is imported only when the command runs, and is given the arguments and an instance of each of `kinds`."""
    parser: argparse.ArgumentParser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    parser.set_defaults(call=call, kinds=kinds)
    add_settings(parser.add_argument_group("settings"), kinds)
    return parser


def _job(commands: Any, name: str, call: str, summary: str, kind: Any) -> None:
    parser = _command(commands, name, call, summary, [kind, api.Resources])
    parser.add_argument("images" if kind is api.EnsembleSettings else "cohort", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder to write, or to resume")

"""Whole commands: on cores that they share, and on Ray beside the same work without it."""

import os
import statistics
from argparse import Namespace
from pathlib import Path

from images import some_samples
from timing import accuracies, finish, in_turns, new_folder, process, seconds, show

from hemostream import api

SPINNING = {"GOMP_SPINCOUNT": "300000"}
"""OpenMP's own setting, which is the fastest on cores that nothing else uses."""
SHORT_ENSEMBLE = ["--pair", "resnet18,inception-v3", "--epochs", 1, "--steps", "1,2"]


def shared(given: Namespace) -> None:
    """Without Ray, so that each command computes on all cores throughout."""
    commands = {"simulate": ["simulate", given.cohort]}
    if given.images:
        commands["ingest"] = ["ingest", given.images, "--labels", some_samples(given.images, given.out, 1000)[0]]
    if given.cells:
        commands["ensemble"] = ["ensemble", given.cells, *SHORT_ENSEMBLE]
    for name, arguments in commands.items():

        def run(count: int, arguments: list = arguments, **variables: str) -> None:
            finish(
                *[process(*arguments, "--no-ray", "--out", new_folder(given.out), **variables) for _ in range(count)]
            )

        times = in_turns({"one": lambda: run(1), "spinning": lambda: run(1, **SPINNING)}, given.rounds, 0)
        show(f"Two {name} commands at once", seconds(lambda: run(2)), "one", times["one"], cost=True)
        show(f"One {name} command", times["one"], "with threads that spin", times["spinning"], cost=True)


def train(given: Namespace) -> None:
    def simulate(*options: str) -> None:
        finish(process("simulate", given.cohort, "--out", new_folder(given.out), *options))

    times = in_turns({"ray": simulate, "plain": lambda: simulate("--no-ray")}, given.rounds, 0)
    note = f"That is {times['ray'] - times['plain']:.1f} s more."
    show("simulate on Ray Train", times["ray"], "with --no-ray", times["plain"], note, cost=True)


def sweep(given: Namespace) -> None:
    def swept(out: Path, *options: str) -> tuple[float, float, float]:
        """The seconds of the command and of its trials together, and their mean score."""
        whole = seconds(lambda: finish(process("sweep", given.cohort, "--out", out, "--seeds", 8, *options)))
        trials = api.load(out).trials
        score = statistics.mean(trial.result("balanced_accuracy") for trial in trials)
        return whole, sum(trial.result("seconds") for trial in trials), score

    ours, in_turn = (
        swept(given.out / "ray", "--method", "sketch"),
        swept(given.out / "in-turn", "--method", "sketch", "--no-ray"),
    )
    note = (
        f"{accuracies(ours[2], in_turn[2])} The trials add up to {ours[1]:.3g} s on a core each, and to "
        f"{in_turn[1]:.3g} s on all {os.process_cpu_count()}."
    )
    show("A sweep of eight seeds on Ray", ours[0], "in turn", in_turn[0], note)

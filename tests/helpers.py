import csv
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from hemostream.api import Resources, SimulationSettings
from hemostream.data.store import Cohort
from hemostream.data.writer import Bag, commit, write_manifest, write_shards
from hemostream.evaluation.predictions import STREAM_SCHEMA, Predictions
from hemostream.sim.arrivals import plan
from hemostream.sim.replay import Replay
from hemostream.trainers.model import Model
from hemostream.trainers.model_folder import ModelFolder

IN_PROCESS = Resources(ray=False, threads=1)
QUICK = {"epochs": 2, "cells_per_bag": 8, "budget": 400}
TINY_ENSEMBLE = {
    "networks": ["nin", "all-cnn"], "pretrained": [], "image_size": 16, "epochs": 2, "batch_size": 8, "folds": 2,
    "trials": 2, "space": {"epochs": [10], "learning_rate": {"low": 1e-3, "high": 1e-2}},
}  # fmt: skip
COMMAND = [sys.executable, "-P", "-m", "hemostream.cli"]


def quick(**changes):
    return SimulationSettings(**QUICK | changes)


def replayed(cohort, settings):
    replay = Replay(Model(settings, cohort.cell_shape, cohort.encoder))
    list(replay.play(plan(cohort.samples, settings), cohort))
    return replay


def make_cohort(folder, samples, cells_of, dtype_of=lambda sample: np.float16):
    folder.mkdir(parents=True, exist_ok=True)
    bags = [Bag(sample.sample_id, np.asarray(cells_of(sample), dtype_of(sample))) for sample in samples]
    write_manifest(folder, bags[0].cells.shape[1:], {"name": None, "hash": None})
    commit(folder, samples, write_shards(folder, bags))
    return Cohort(folder)


def state(model):
    """Everything that a model holds, in a form that compares with ==."""
    weights = {name: tensor.cpu().numpy().tobytes() for name, tensor in model.method.weights().items()}
    memory = {
        (table, name): (column.dtype, column.shape, column.tobytes())
        for table, rows in model.method.memory.items()
        for name, column in rows.items()
    }
    return model.classes, model.learned, weights, memory


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_features(folder, ids, width=6, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    bags = {name: rng.standard_normal((3 + at, width)).astype(np.float16) for at, name in enumerate(ids)}
    for name, cells in bags.items():
        np.save(folder / f"{name}.npy", cells)
    return bags


def write_weights(path, name="test_resnet", seed=0):
    """An untrained timm network, so that no test downloads anything."""
    import timm
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    save_file(timm.create_model(name).state_dict(), path)
    return str(path)


def write_images(folder, ids, count=3):
    from PIL import Image

    rng = np.random.default_rng(0)
    for name in ids:
        (folder / name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(rng.integers(256, size=(40, 40, 3), dtype=np.uint8)).save(folder / name / f"{number}.png")
    return folder


def draw_cell(side, radius, centre, rng):
    from PIL import Image

    rows, columns = np.mgrid[:side, :side]
    inside = np.hypot(columns - centre[0], rows - centre[1]) <= radius
    return Image.fromarray((inside[..., None] * rng.integers(80, 160, (side, side, 3))).astype(np.uint8))


def write_cells(folder):
    """Small and large cells on black, in a folder for each class and in it one for each subject."""
    rng = np.random.default_rng(0)
    for label, radius in (("small", 8), ("large", 15)):
        for subject in range(8):
            (own := folder / label / f"{label}{subject}").mkdir(parents=True)
            for number in range(4):
                draw_cell(48, radius + rng.random(), rng.integers(20, 28, 2), rng).save(own / f"{number}.png")
    return folder


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.2)
    return found


def shell(command, **options):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def hemostream(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def after_tasks(cohort, count, **changes):
    settings = quick(**{"method": "comil", "budget": 120} | changes)
    model, steps = Model(settings, cohort.cell_shape, cohort.encoder), plan(cohort.samples, settings).steps
    for step in steps[:count]:
        model.learn(step.confirmed, cohort, None)
    return model, steps


def predictions_of(rows):
    return Predictions(pa.Table.from_pylist(rows, STREAM_SCHEMA))


def current(folder):
    return ModelFolder.open(folder).load()


def part(cohort, folder, samples):
    """A cohort of these samples, with the cells that they have in `cohort`."""
    return make_cohort(folder, list(samples), lambda sample: cohort.cells(sample.sample_id))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_columns(cohort, folder):
    """The cohort with a site and an age, which say nothing."""
    samples = [
        replace(sample, columns={"Site": ["North", "South", "East"][at % 3], "age": str(20 + at * 7 % 60)})
        for at, sample in enumerate(cohort.samples)
    ]
    return part(cohort, folder, samples)


def report_table(folder, name):
    return list(csv.reader((folder / "report-files" / f"{name}.csv").read_text("utf-8-sig").splitlines()))


def answer_of(folder):
    return (folder / "report-files" / "answer.txt").read_text()

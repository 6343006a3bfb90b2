"""These tests need a GPU, and import nothing that a bare GPU image lacks."""

import numpy as np
import pytest

from hemostream.core import hardware
from hemostream.data.store import Cohort
from hemostream.data.synthetic import write_synthetic
from hemostream.data.writer import Bag, commit, write_manifest, write_shards
from hemostream.trainers import batches


@pytest.fixture(autouse=True)
def on_the_gpu():
    with hardware.computing("cuda", 1):
        yield


@pytest.fixture
def same_draws(monkeypatch):
    """The processor draws as many steps' bags at a time as the GPU, and so the same bags."""
    values = hardware.values_at_once()
    monkeypatch.setattr(hardware, "values_at_once", lambda: values)
    monkeypatch.setitem(batches.STEPS_AT_ONCE, "cpu", batches.STEPS_AT_ONCE["cuda"])


@pytest.fixture(scope="session")
def cohorts(tmp_path_factory):
    """About 120 synthetic samples: as equal bags of vectors, as unequal ones, and as bags of feature maps."""
    equal = write_synthetic(tmp_path_factory.mktemp("equal"), scale=0.08, cells=24, features=32, days=70)
    rng = np.random.default_rng(0)

    def changed(name, change):
        folder = tmp_path_factory.mktemp(name)
        bags = [Bag(sample.sample_id, change(equal.cells(sample.sample_id))) for sample in equal.samples]
        write_manifest(folder, bags[0].cells.shape[1:], equal.encoder)
        commit(folder, equal.samples, write_shards(folder, bags))
        return Cohort(folder)

    return {
        "equal": equal,
        "unequal": changed("unequal", lambda cells: cells[: rng.integers(3, 24)]),
        "maps": changed("maps", lambda cells: cells[:6].reshape(-1, 2, 4, 4)),
    }

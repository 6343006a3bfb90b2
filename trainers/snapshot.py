"""One state of a model, as a folder of JSON, safetensors and Arrow files."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrow import open_arrow, write_arrow
from ..core.files import file_digest, read_json, require_intact, write_json
from ..core.tensors import load_tensors, save_tensors
from .memory import Rows
from .migrations import StoredModel, from_format_1
from .model import Learned, Model
from .settings import ModelSettings

FORMAT_VERSION = 2
STATE = "state.json"
LEARNED = "learned.arrow"
WEIGHTS = "weights.safetensors"
FILES = (STATE, LEARNED, WEIGHTS, "memory-*.arrow", "monitor-*.arrow")


def save(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_tensors(folder / WEIGHTS, model.method.weights())
    for kind, tables in (("memory", model.method.memory), ("monitor", model.monitor)):
        for name, rows in tables.items():
            write_arrow(folder / f"{kind}-{name}.arrow", _to_arrow(rows))
    schema = pa.schema({field.name: pa.string() for field in fields(Learned)})
    write_arrow(folder / LEARNED, pa.Table.from_pylist([vars(entry) for entry in model.learned], schema))
    state: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "settings": vars(model.settings),
        "cell_shape": model.setup.cell_shape,
        "encoder": model.encoder,
        "classes": model.classes,
        "last_day": model.last_day and model.last_day.isoformat(),
        "memory": list(model.method.memory),
        "monitor": list(model.monitor),
        "arrivals": model.arrivals,
        "thresholds": {label: vars(own) for label, own in model.thresholds.items()},
    }
    state["digests"] = {name: file_digest(folder / name) for name in _file_names(state)}
    write_json(folder / STATE, state)


def _file_names(state: Mapping[str, Any]) -> list[str]:
    tables = [f"{kind}-{name}.arrow" for kind in ("memory", "monitor") for name in state.get(kind, ())]
    return [LEARNED, WEIGHTS, *tables]


def _tables(folder: Path, state: Mapping[str, Any], kind: str) -> dict[str, Rows]:
    return {name: _from_arrow(open_arrow(folder / f"{kind}-{name}.arrow").read_all()) for name in state.get(kind, ())}


def _state(folder: Path) -> dict[str, Any]:
    require_intact(folder / STATE, None)
    return read_json(folder / STATE)


def learned_in(folder: Path) -> list[Learned]:
    require_intact(folder / LEARNED, _state(folder).get("digests", {}).get(LEARNED))
    return [Learned(**row) for row in open_arrow(folder / LEARNED).read_all().to_pylist()]


def load(folder: Path) -> Model:
    state = _state(folder)
    for name in _file_names(state):
        require_intact(folder / name, state.get("digests", {}).get(name))
    stored = StoredModel(state["settings"], _tables(folder, state, "memory"), load_tensors(folder / WEIGHTS))
    if state.get("format_version", 1) == 1:
        stored = from_format_1(stored)
    model = Model(ModelSettings(**stored.settings), state["cell_shape"], state["encoder"])
    model.classes = state["classes"]
    model.last_day = state["last_day"] and dt.date.fromisoformat(state["last_day"])
    model.learned = learned_in(folder)
    model.retire_empty_classes()
    model.method.memory |= stored.memory
    model.monitor |= _tables(folder, state, "monitor")
    model.arrivals = state.get("arrivals", model.arrivals)
    if model.classes:
        model.method.load_weights(stored.weights)
    return model


def _to_arrow(rows: Mapping[str, Any]) -> Any:
    def column(values: Any) -> Any:
        flat = pa.array(values.reshape(-1))
        if values.ndim == 1:
            return flat
        kind = pa.fixed_shape_tensor(flat.type, values.shape[1:])
        return pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(flat, type=kind.storage_type))

    return pa.table({name: column(values) for name, values in rows.items()})


def _from_arrow(table: Any) -> Rows:
    def column(array: Any) -> Any:
        if not isinstance(array.type, pa.FixedShapeTensorType):
            return np.array(array)
        return np.array(array.storage.flatten()).reshape(len(array), *array.type.shape)

    return Rows({name: column(table[name].combine_chunks()) for name in table.column_names})

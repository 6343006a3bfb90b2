"""Reading one sample's feature file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..limits import TooLargeError, require_bag_within_limits
from ..samples import Cells

FEATURE_SUFFIXES = (".h5", ".hdf5", ".npy", ".pt")
FEATURE_NAMES = ("features", "feats", "embeddings", "embedding")


def read_features(path: Path) -> Cells:
    """Raises ValueError, with the reason, for a file that is not a usable bag."""
    try:
        values = _load(path)
    except TooLargeError:
        raise
    except Exception as error:  # numpy, h5py and torch each have their own ways to fail on a bad file.
        reason = str(error).strip().split("\n")[0]
        raise ValueError(f"it cannot be read as an array of numbers ({reason[:120]})") from error
    return as_cells(values)


def as_cells(values: np.ndarray[Any, Any]) -> Cells:
    if values.dtype.kind not in "fiu":
        raise ValueError(f"it holds {values.dtype} values, not numbers")
    if values.ndim == 3 and len(values) == 1:  # Saved with a batch axis.
        values = values[0]
    if values.ndim not in (2, 4):
        raise ValueError(f"its shape is {values.shape}, not (cells, features) or (cells, channels, height, width)")
    if values.size == 0:
        raise ValueError("it has no cells")
    with np.errstate(over="ignore"):
        cells = np.ascontiguousarray(values, dtype=np.float16)
    # All exponent bits set means NaN or infinity; numpy's own test on float16 is many times slower.
    if (cells.view(np.uint16) & 0x7FFF).max() >= 0x7C00:
        finite = np.isfinite(values).all()
        raise ValueError("it has values beyond float16's 65,504" if finite else "it has NaN or infinite values")
    return cells


def _load(path: Path) -> np.ndarray[Any, Any]:
    """Each kind is mapped or opened first, so that its size is known before memory is taken for it."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.asarray(_bag_in(np.load(path, mmap_mode="r", allow_pickle=False)))
    if suffix == ".pt":
        import torch

        content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        values = _bag_in(content).detach()
        return np.asarray(values if values.dtype == torch.float16 else values.float())
    import h5py

    with h5py.File(path, "r") as file:
        return np.asarray(_bag_in(file))


def _bag_in(content: Any) -> Any:
    if isinstance(content, Mapping):
        if not (names := [name for name in FEATURE_NAMES if name in content]):
            raise ValueError(f"none of its entries is named {', '.join(FEATURE_NAMES)}")
        content = content[names[0]]
    require_bag_within_limits(tuple(content.shape))
    return content

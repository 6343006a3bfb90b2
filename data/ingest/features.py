"""Reading one sample's feature file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import reason
from ..limits import LARGEST_VALUE, TooLargeError, require_bag_within_limits
from ..samples import Cells

FEATURE_SUFFIXES = (".h5", ".hdf5", ".npy", ".pt")
FEATURE_NAMES = ("features", "feats", "embeddings", "embedding")
_JUDGED_CELLS = 8
_FEWEST_TELLING_FEATURES = 16


def without_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and (dot + suffix).lower() in FEATURE_SUFFIXES else name


def maker_of(path: Path) -> str | None:
    """The encoder that TRIDENT or STAMP names in the file, without the hash of its code that STAMP may add."""
    if path.suffix.lower() not in (".h5", ".hdf5"):
        return None
    import h5py

    try:
        with h5py.File(path, "r") as file:
            name = file.attrs.get("extractor") or (file["features"].attrs.get("encoder") if "features" in file else "")
    except OSError:  # Reading its cells will say so.
        return None
    return re.sub(r"-[0-9a-f]{8}$", "", name.decode() if isinstance(name, bytes) else str(name)) if name else None


def distinct_rows(cells: Cells) -> list[int]:
    """The first of each set of identical cells. A few features, or counts, may be the same by chance."""
    firsts: dict[bytes, int] = {}
    for row, cell in enumerate(cells):
        firsts.setdefault(cell.tobytes(), row)
    if len(firsts) < len(cells) and (cells[0].size < _FEWEST_TELLING_FEATURES or not (cells % 1).any()):
        return list(range(len(cells)))
    return list(firsts.values())


def read_features(path: Path) -> Cells:
    """Raises ValueError, with the reason, for a file that is not a usable bag."""
    try:
        values = _load(path)
    except TooLargeError:
        raise
    except Exception as error:  # numpy, h5py and torch each have their own ways to fail on a bad file.
        raise ValueError(f"it cannot be read as an array of numbers ({reason(error)})") from error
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
        if (cells.view(np.uint16) & 0x7FFF).max() < 0x7C00 and not _blurs_a_feature(values, cells):
            return cells
        wide = np.ascontiguousarray(values, dtype=np.float32)
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite values")
    if np.abs(wide).max() > LARGEST_VALUE:
        raise ValueError(f"it has values beyond {LARGEST_VALUE:g}")
    return wide


def _blurs_a_feature(values: Array, rounded: Array) -> bool:
    """Whether rounding is a good part of some feature's range, as it is for tiny units or for 5,000 give or take 5.

    A small bag's range can be narrow by chance, so only a larger bag is judged, and on its first cells.
    """
    if values.dtype == np.float16 or len(values) < _JUDGED_CELLS:
        return False
    exact = values[:_JUDGED_CELLS].astype(np.float32)
    error = np.abs(rounded[:_JUDGED_CELLS] - exact).max(0)
    width = np.ptp(exact, axis=0)
    return bool(((width > 0) & (error > width / 10)).any())


def _load(path: Path) -> np.ndarray[Any, Any]:
    """Each kind is mapped or opened first, so that its size is known before memory is taken for it."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.asarray(_bag_in(np.load(path, mmap_mode="r", allow_pickle=False)))
    if suffix == ".pt":
        import torch

        from ...core.tensors import load_pickled

        values = torch.as_tensor(_bag_in(load_pickled(path))).detach()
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

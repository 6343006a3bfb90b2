"""Files of tensors: ours are safetensors, and users bring what `torch.save` wrote."""

import argparse
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from .errors import DamagedError
from .files import replacing


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(plain))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise DamagedError(f"{path} is damaged: {error}") from error


def load_pickled(path: Path) -> Any:
    """What `torch.save` wrote, if that is tensors, NumPy arrays and plain values. None of its code is run."""
    arrays = np.empty(0).__reduce__()[0], np.float32(0).__reduce__()[0]
    of_numpy_1 = [(own, f"numpy.core.multiarray.{own.__name__}") for own in arrays]  # type: ignore[union-attr]
    types = [type(np.dtype(code)) for code in "?bBhHiIlLqQefd"]
    allowed: list[Any] = [*arrays, *of_numpy_1, np.ndarray, np.dtype, *types, argparse.Namespace]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise ValueError("it holds more than arrays and plain values, and might run code") from error

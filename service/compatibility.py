"""Refusing cells that a model was not made for."""

from ..core.errors import HemostreamError
from ..data.store import Cohort
from ..trainers.model import Model
from .encoding import require_same_encoder


def require_compatible(model: Model, cohort: Cohort) -> Cohort:
    require_same_encoder(model.encoder, cohort.encoder)
    require_shape(model, cohort.cell_shape, f"The cohort {cohort.folder}")
    return cohort


def require_shape(model: Model, shape: tuple[int, ...], what: str) -> None:
    if shape != model.setup.cell_shape:
        raise HemostreamError(f"{what} has cells of shape {shape}, and the model takes {model.setup.cell_shape}.")

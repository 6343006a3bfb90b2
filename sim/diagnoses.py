"""What `predict` says about each sample."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from ..cluster.errors import HemostreamError
from ..data.writer import Bag
from ..trainers.batches import Array
from .model import Model
from .records import Record

_BAGS_AT_ONCE = 16


def most_attended(attention: Array, count: int) -> list[int]:
    return list(np.argsort(-attention, kind="stable")[:count].tolist())


def diagnoses(model: Model, bags: Iterable[Bag], review_below: float, attended: int) -> Iterator[Record]:
    """A row a sample. Attended cells are named by their image or, without one, by their row in the bag."""
    remaining = iter(bags)
    while some_bags := list(islice(remaining, _BAGS_AT_ONCE)):
        for bag in some_bags:
            require_shape(model, bag.cells.shape[1:], f"Sample {bag.sample_id}")
        prediction = model.predict([bag.cells for bag in some_bags])
        for at, (bag, probabilities) in enumerate(zip(some_bags, prediction.probabilities.tolist(), strict=True)):
            unfamiliar = None if prediction.novelty is None else bool(prediction.novelty[at] > 1)
            cells = most_attended(prediction.attention[at], attended) if prediction.attention else []
            yield {
                "sample_id": bag.sample_id,
                "diagnosis": model.classes[np.argmax(probabilities)],
                "confidence": max(probabilities),
                "review": max(probabilities) < review_below or bool(unfamiliar),
                "unfamiliar": unfamiliar,
                **{f"p_{name}": value for name, value in zip(model.classes, probabilities, strict=True)},
                "attended_cells": [(bag.images and bag.images[cell]) or str(cell) for cell in cells],
            }


def require_shape(model: Model, shape: tuple[int, ...], what: str) -> None:
    if shape != model.setup.cell_shape:
        raise HemostreamError(f"{what} has cells of shape {shape}, and the model takes {model.setup.cell_shape}.")

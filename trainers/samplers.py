"""Which bags each training step takes."""

import math

import numpy as np

from ..core.arrays import Array
from .recipes import Recipe

SAMPLES_PER_CLASS = 50
"""A new class must be told from every other, so its arrival counts as this many more samples for each class."""


FEWEST_SAMPLES = 6
"""A smaller arrival counts as this many, or a day with one sample would get a single step."""
FRESH_SHARE = 0.25
"""The least share of a class's draws that goes to its new bags, which are only here now."""


def schedule(
    labels: Array, fresh: int, new_classes: int, recipe: Recipe, rng: np.random.Generator, fewest: int = FEWEST_SAMPLES
) -> list[Array]:
    """The bags of each step. The first `fresh` bags are the arrival's, and the rest are remembered."""
    if recipe.sampler == "shuffled":
        return _shuffled(len(labels), recipe, rng)
    return _balanced(labels, fresh, new_classes, recipe, rng, fewest)


def _shuffled(bags: int, recipe: Recipe, rng: np.random.Generator) -> list[Array]:
    cuts = range(recipe.batch_size, bags, recipe.batch_size)
    return [step for _ in range(recipe.epochs) for step in np.split(rng.permutation(bags), cuts)]


def _balanced(
    labels: Array, fresh: int, new_classes: int, recipe: Recipe, rng: np.random.Generator, fewest: int
) -> list[Array]:
    total = np.bincount(labels)
    new = np.bincount(labels[:fresh], minlength=len(total))
    samples = fresh + SAMPLES_PER_CLASS * len(total) if new_classes else max(fresh, fewest)
    steps = math.ceil(recipe.epochs * samples / recipe.batch_size)

    fresh_share = np.where(new > 0, np.maximum(new / np.maximum(total, 1), FRESH_SHARE), 0)
    of_a_fresh_bag = fresh_share / np.maximum(new, 1)
    of_an_old_bag = (1 - fresh_share) / np.maximum(total - new, 1)
    weights = np.concatenate([of_a_fresh_bag[labels[:fresh]], of_an_old_bag[labels[fresh:]]])
    return list(rng.choice(len(labels), (steps, recipe.batch_size), p=weights / weights.sum()))

import math

import pytest
from helpers import quick

from hemostream.core.errors import DoesNotFitError
from hemostream.trainers.model import Model


def test_a_method_that_keeps_too_much_is_stopped_at_the_first_byte_over(cohort):
    samples = cohort.samples[:10]
    held = 10 * 24 * (32 * 2 + 6)  # Bags, cells, and a cell's bytes with its sample and label.

    def learn(budget):
        model = Model(quick(method="faulty:Greedy", budget=budget), cohort.cell_shape, cohort.encoder)
        model.learn(samples, cohort, None)
        return model

    enough = math.ceil(held / (32 * 2 * 1.02))
    assert learn(enough).memory_bytes == held
    with pytest.raises(DoesNotFitError, match=f"holds {held:,} bytes, and a budget of {enough - 1} allows"):
        learn(enough - 1)

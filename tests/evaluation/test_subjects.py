import numpy as np
import pyarrow as pa

from hemostream.evaluation.predictions import Predictions
from hemostream.evaluation.subjects import estimates, majority_calls, scarce_classes


def calls(*subjects):
    """Each subject is its class and what each of its images was called."""
    rows = [
        {"image": f"{at}-{image}", "subject": str(at), "label": label, "predicted": predicted}
        for at, (label, called) in enumerate(subjects)
        for image, predicted in enumerate(called)
    ]
    return Predictions(pa.Table.from_pylist(rows))


def test_more_images_of_the_same_subjects_do_not_narrow_an_interval():
    few, many = (calls(*[("a", "a" * size)] * 8, *[("a", "b" * size)] * 4) for size in (1, 50))
    low, high = estimates({"few": few}, "accuracy")["few"].interval
    assert low < 0.5 < 0.8 < high
    assert np.allclose(estimates({"many": many}, "accuracy")["many"].interval, (low, high))


def test_a_tie_is_no_right_call():
    assert majority_calls(calls(("a", "aab"), ("a", "ab"), ("b", "a"))) == {"a": [True, False], "b": [False]}


def test_a_few_large_subjects_are_few_beside_any_small_ones():
    scarce = scarce_classes(calls(*[("a", "a" * 300)] * 3, *[("a", "a")] * 20, *[("b", "b")] * 12))
    assert {label: round(count) for label, count in scarce.items()} == {"a": 3}

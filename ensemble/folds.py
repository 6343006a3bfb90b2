"""Cross-validation folds and a test set of cell images, by subject or by image."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import HemostreamError, refuse
from ..core.grouping import grouped
from ..core.hashing import stable_uniform

TEST = -1
"""The fold of the test images."""
TEST_SHARE = 0.15


@dataclass(frozen=True)
class CroppedImage:
    image: str
    label: str
    subject: str | None
    digest: str
    """Of its pixels."""


def assign_folds(images: Sequence[CroppedImage], by_subject: bool, folds: int, seed: int) -> list[int]:
    """Each image's fold. Each class's groups, largest first, go to the fold that has least of its share of that class.

    The validation fold gets each class's first, and the test set its last if it has none by then.
    """
    groups = _groups(images, by_subject)
    members = grouped(range(len(images)), groups.__getitem__)
    shares = {**dict.fromkeys(range(folds), (1 - TEST_SHARE) / folds), TEST: TEST_SHARE}
    labels = {group: statistics.mode(images[at].label for at in own) for group, own in members.items()}
    total = Counter(labels.values())
    left = total.copy()
    placed: Counter[tuple[str, int]] = Counter()
    filled: Counter[int] = Counter()
    fold_of = {}
    for group in sorted(members, key=lambda group: (-len(members[group]), stable_uniform(seed, group))):
        label = labels[group]
        left[label] -= 1
        fullness = {fold: (placed[label, fold] / share, fold == TEST, filled[fold]) for fold, share in shares.items()}
        fold = min(fullness, key=fullness.__getitem__) if placed[label, 0] else 0
        if total[label] > 2 and not left[label] and not placed[label, TEST]:
            fold = TEST
        fold_of[group] = fold
        placed.update((images[at].label, fold) for at in members[group])
        filled[fold] += len(members[group])
    unit = "subjects" if by_subject else "different images"
    if len(filled) <= folds:
        raise HemostreamError(f"{len(members)} {unit} are too few for {folds} folds and a test set. Lower --folds.")
    folds_of_class = Counter(label for label, fold in placed if fold != TEST)
    scarce = [label for label in sorted({image.label for image in images}) if folds_of_class[label] < 2]
    refuse(f"Every class needs {unit} in two folds at least, or a fold could not learn it:", scarce)
    return [fold_of[group] for group in groups]


def _groups(images: Sequence[CroppedImage], by_subject: bool) -> list[str]:
    """What must stay on one side of a split: identical images, and with them the subjects that share one."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while name in parents:
            name = parents[name]
        return name

    for image in images:
        if by_subject and image.subject and root(image.digest) != root(image.subject):
            parents[root(image.digest)] = root(image.subject)
    return [root(image.digest) for image in images]

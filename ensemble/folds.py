"""Cross-validation folds and a test set of cell images, by subject or by image."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..core.errors import HemostreamError, refuse, some
from ..core.grouping import grouped
from ..core.hashing import stable_uniform

TEST = -1
"""The fold of the test images."""
TEST_SHARE = 0.15
CHOOSING = 0
"""The validation fold, on which networks and settings are chosen."""
_FOLD_OF_SPLIT = {"validation": CHOOSING, "test": TEST}


@dataclass(frozen=True)
class CroppedImage:
    image: str
    label: str
    subject: str | None
    digest: str
    """Of its pixels."""
    split: str | None = None


def assign_folds(images: Sequence[CroppedImage], by_subject: bool, folds: int, seed: int) -> list[int]:
    """Each image's fold. Each class's groups, largest first, go to the fold that has least of its share of that class.

    The validation fold gets each class's first, and the test set its last if it has none by then. If the user has
    given either, it gets those images and no others.
    """
    groups = _groups(images, by_subject)
    members = grouped(range(len(images)), groups.__getitem__)
    fold_of = _given_folds(images, members, by_subject)
    shares = {**dict.fromkeys(range(folds), (1 - TEST_SHARE) / folds), TEST: TEST_SHARE}
    shares = {fold: share for fold, share in shares.items() if fold not in fold_of.values()}
    drawn = {group: statistics.mode(images[at].label for at in members[group]) for group in members.keys() - fold_of}
    total = Counter(drawn.values())
    left = total.copy()
    placed: Counter[tuple[str, int]] = Counter()
    filled: Counter[int] = Counter()
    for group in sorted(drawn, key=lambda group: (-len(members[group]), stable_uniform(seed, group))):
        label = drawn[group]
        left[label] -= 1
        fullness = {fold: (placed[label, fold] / share, fold == TEST, filled[fold]) for fold, share in shares.items()}
        fold = min(fullness, key=fullness.__getitem__)
        if CHOOSING in shares and not placed[label, CHOOSING]:
            fold = CHOOSING
        if TEST in shares and total[label] > 2 and not left[label] and not placed[label, TEST]:
            fold = TEST
        fold_of[group] = fold
        placed.update((images[at].label, fold) for at in members[group])
        filled[fold] += len(members[group])
    unit = "subjects" if by_subject else "different images"
    if len(filled) < len(shares):
        raise HemostreamError(f"{len(drawn)} {unit} are too few for {folds} folds and a test set. Lower --folds.")
    assigned = [fold_of[group] for group in groups]
    present = {(image.label, fold) for image, fold in zip(images, assigned, strict=True) if fold != TEST}
    folds_of_class = Counter(label for label, _ in present)
    outside = Counter(image.label for image, fold in zip(images, assigned, strict=True) if fold != TEST)
    refuse(
        f"Every class needs {unit} in two folds at least. Add some, or merge classes with --label-map:",
        [
            f"{label} (images outside the test set: {outside[label]})"
            for label in sorted({image.label for image in images})
            if folds_of_class[label] < 2
        ],
    )
    return assigned


def _given_folds(images: Sequence[CroppedImage], members: Mapping[str, list[int]], by_subject: bool) -> dict[str, int]:
    """Of the groups that the user has put in the validation fold or the test set."""
    given, torn = {}, []
    for group, own in members.items():
        examples = {split: images[at] for at in own if (split := images[at].split)}
        if len(examples) > 1:
            subjects = {image.subject for image in examples.values()}
            what = f"subject {subjects.pop()}" if by_subject and len(subjects) == 1 else "an identical image"
            torn.append(f"{what} is in {' and '.join(sorted(examples))}: {some(e.image for e in examples.values())}")
        elif (split := next(iter(examples), "")) in _FOLD_OF_SPLIT:
            given[group] = _FOLD_OF_SPLIT[split]
    refuse("The splits overlap, which would overstate the scores. Keep each of these in one split:", torn)
    return given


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

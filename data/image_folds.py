"""Cross-validation folds and a test set of cell images, by subject or by image."""

from collections import Counter, defaultdict
from typing import Any

from ..cluster.errors import HemostreamError, refuse
from .samples import lot

TEST = -1
"""The fold of the test images."""
TEST_SHARE = 0.15


def assign_folds(rows: list[dict[str, Any]], by_subject: bool, folds: int, seed: int) -> None:
    """Each class's groups, largest first, go to the fold that has least of its share of that class.

    The validation fold gets each class's first, and the test set its last if it has none by then.
    """
    members = defaultdict(list)
    for row, group in zip(rows, _groups(rows, by_subject), strict=True):
        members[group].append(row)
    shares = {**dict.fromkeys(range(folds), (1 - TEST_SHARE) / folds), TEST: TEST_SHARE}
    labels = {group: Counter(row["label"] for row in own).most_common(1)[0][0] for group, own in members.items()}
    counts, left, placed, filled = (
        Counter(labels.values()),
        Counter(labels.values()),
        Counter[tuple[str, int]](),
        Counter[int](),
    )
    for group in sorted(members, key=lambda group: (-len(members[group]), lot(seed, group))):
        left[label := labels[group]] -= 1
        fullness = {fold: (placed[label, fold] / share, fold == TEST, filled[fold]) for fold, share in shares.items()}
        fold = min(fullness, key=fullness.__getitem__) if placed[label, 0] else 0
        if counts[label] > 2 and not left[label] and not placed[label, TEST]:
            fold = TEST
        for row in members[group]:
            row["fold"] = fold
            placed[row["label"], fold] += 1
            filled[fold] += 1
    unit = "subjects" if by_subject else "different images"
    if len(+filled) <= folds:
        raise HemostreamError(f"{len(members)} {unit} are too few for {folds} folds and a test set. Lower --folds.")
    refuse(
        f"Every class needs {unit} in two folds at least, or a fold could not learn it:",
        [
            label
            for label in sorted({row["label"] for row in rows})
            if sum(placed[label, fold] > 0 for fold in range(folds)) < 2
        ],
    )


def _groups(rows: list[dict[str, Any]], by_subject: bool) -> list[str]:
    """What must stay on one side of a split: identical images, and with them the subjects that share one."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while name in parents:
            name = parents[name]
        return name

    for row in rows:
        if by_subject and row["subject"] and (image := root(row["digest"])) != (subject := root(row["subject"])):
            parents[image] = subject
    return [root(row["digest"]) for row in rows]

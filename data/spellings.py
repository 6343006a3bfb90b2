"""Which ids, and which diagnoses, are the same although people and spreadsheets have spelled them differently."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

from ..core.errors import HemostreamError, some
from ..core.grouping import grouped

_FILE_SUFFIX = re.compile(
    r"(?<=.)\.(svs|ndpi|mrxs|scn|czi|vsi|vms|bif|svslide|isyntax|dcm|(ome\.)?tiff?|h5|hdf5|npy|pt)$"
)
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(?:[.,]0)?")
_SEPARATOR = re.compile(r"(?<=[^\W\d_])[-_. ]+(?=[^\W_])|(?<=\d)[-_. ]+(?=[^\W\d_])")
"""Between a letter and a letter or digit. The sign of `Ph-` and the point of `1.5` are none."""


def id_key(text: str) -> str:
    """Without case, a slide's or a file's suffix, and a number's leading zeros or final `.0`."""
    plain = _FILE_SUFFIX.sub("", text.casefold())
    number = _WHOLE_NUMBER.fullmatch(plain)
    return number[1] if number else plain


def label_key(text: str) -> str:
    """Without case, accents, the separators of words, and a number's final `.0`."""
    plain = "".join(own for own in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(own))
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", _SEPARATOR.sub("", plain))


def spellings(found: Iterable[str], known: Collection[str], key: Callable[[str], str]) -> dict[str, str]:
    """For each that is `found`, the spelling to keep: a `known` one, or else the commonest, or else the longest."""
    known_by_key = {key(text): text for text in sorted(known, reverse=True)}
    chosen: dict[str, str] = {}
    for own_key, texts in grouped(found, key).items():
        best = known_by_key.get(own_key) or min(set(texts), key=lambda text: (-texts.count(text), -len(text), text))
        chosen |= {text: text if text in known else best for text in texts}
    return chosen


def matches(wanted: Collection[str], present: Collection[str]) -> dict[str, str]:
    """For each id that is `wanted`, itself if it is `present`, or else the only other one that is spelled like it."""
    unclaimed = grouped((name for name in present if name not in wanted), id_key)
    found = {name: name for name in wanted if name in present}
    for key, names in grouped((name for name in wanted if name not in present), id_key).items():
        if len(unclaimed.get(key, ())) == 1:
            found |= dict.fromkeys(names, unclaimed[key][0])
    return found


def new_classes(labels: Iterable[str], known: Collection[str]) -> list[str]:
    """A line for each diagnosis among `labels` that is not `known`. It names a larger one that it may be a slip for."""
    counts = {label: len(own) for label, own in grouped(labels, str).items()}
    lines = []
    for label in sorted(counts.keys() - set(known)):
        others = sorted({*known, *(other for other, count in counts.items() if count > 3 * counts[label])})
        close = [other for other in others if sorted(label_key(other)) == sorted(label_key(label))]
        close += difflib.get_close_matches(label, others, 1, 0.8)
        doubt = f", and spelled much like {close[0]}" if close else ""
        lines.append(f"{label}, in {counts[label]:,} of the samples{doubt}")
    return lines


def require_classes(named: Iterable[str], classes: Collection[str]) -> None:
    if unknown := [name for name in named if name not in classes]:
        raise HemostreamError(f"There is no diagnosis {some(unknown)}. There are: {some(sorted(classes), 40)}.")

"""The ways in which tables say that a value is not known."""

import re
from collections.abc import Collection

_WORDS = {
    "na", "nan", "nat", "nd", "ka", "null", "missing", "unknown", "unk", "notknown", "notavailable", "notapplicable",
    "notevaluated", "notreported", "notdone", "notdetermined", "nodata", "pending", "tbd", "unbekannt", "inconnu",
}  # fmt: skip
_MARKED = re.compile(r"[-\u2013\u2014?.' ]*|\[(discrepancy|completed)\]|#(div/0|value|ref|num|name)[!?]|\\n")


def is_missing(text: str, more: Collection[str] = ()) -> bool:
    """`None` is not among them, since it may be a finding. Nor is `Na+`."""
    folded = text.casefold()
    if _MARKED.fullmatch(folded) or any(folded == own.casefold() for own in more):
        return True
    return re.sub(r"[][<>()#/._ ]|-(?=.)", "", folded) in _WORDS

"""Labels as programs and people write them."""

import re
import unicodedata
from collections import Counter

from minigrad.files import FilePath

from ..errors import notice

_NUMBER = re.compile(r"-?(\d{1,15}([.,]0{1,2})?|\d(\.\d+)?[eE][-+]\d\d)")


def tidy_labels(labels: list[str], path: FilePath) -> list[str]:
    """Without fastText's prefix or a colon, and with 1.0 as 1. Labels that look like slips are pointed out."""
    colons = all(label.endswith(":") and len(label) > 1 for label in labels)
    spelling = {label: label.removeprefix("__label__").removesuffix(":" if colons else "") for label in labels}
    if all(map(_NUMBER.fullmatch, spelling.values())):
        spelling = {label: _whole(number) for label, number in spelling.items()}
    labels = [spelling[label] for label in labels]

    counts = Counter(labels)
    likenesses = Counter(map(_likeness, counts))
    if alike := sorted(label for label in counts if likenesses[_likeness(label)] > 1):
        notice(f"{path}: the labels {alike[:6]} differ only in letter case or form, yet are separate classes.")
    once = [label for label, count in counts.items() if count == 1]
    if once and len(labels) >= 5 * len(counts):
        notice(f"{path}: each of the labels {once[:6]} occurs only once. Check that they are meant.")
    return labels


def _whole(number: str) -> str:
    if number.isascii() and number.isdigit():
        return number  # 007 is a code
    value = float(number.replace(",", "."))
    return str(int(value)) if value.is_integer() else number


def _likeness(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")

"""Cutting a text into tokens, and joining them again."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from ..errors import check_choice

KINDS = ("words", "spaces", "chars")
UNKNOWN_TOKEN = "<unk>"

# Chinese characters and hiragana have no spaces to go by, so each is a token.
_UNSPACED = "\u3005\u3007\u3021-\u3029\u3038-\u303b\u3041-\u309f\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_MARKER = re.compile("</?s>", re.IGNORECASE)
_MARKED_LINE = re.compile(r"^\s*<s>|</s>\s*(<s>|$)", re.IGNORECASE)
_CURLY_APOSTROPHE = re.compile(r"(?<=[\w\u0300-\u1dff])’(?=\w)")  # \w leaves out combining marks
_INVISIBLE = re.compile("[\ufeff\u00ad\ud800-\udfff]")  # a byte order mark, a soft hyphen, half an emoji
_SPACE_BESIDE_PUNCTUATION = re.compile(r" (?=[.,;:!?%)\]}”’।](?: |$))|(?<=(?<![^ ])[(\[{“‘¿¡]) ")


def unmarked(text: str) -> list[str]:
    """The sentences of a text that has its <s> and </s> written out, without them. Any other text stays whole."""
    if ">" not in text or not _MARKED_LINE.search(text):
        return [text]
    return [sentence for part in _MARKER.split(text) if (sentence := part.strip())]


@cache
def _word_or_symbol() -> re.Pattern[str]:
    letter = rf"[^\W_{_UNSPACED}]"  # or a digit
    marks = "".join(sign for sign in map(chr, range(0x20000)) if unicodedata.category(sign)[0] == "M")
    marks += "\u200c\u200d\U000e0020-\U000e01ef"  # joiners, and the tags that pick a glyph or a flag
    return re.compile(
        rf"""
          <unk>
        | {letter}+                         # a word starts with letters and goes on through
          (?: (?![\0-\xff]) [{marks}]       #   combining marks,
            | ['_-]? {letter}+              #   more letters, also after the inner sign of don't or well-known,
            | (?<=\d) [.,:] (?=\d)          #   and the inner sign of 3.14 or 10:30
          )*
        | (?: [\U0001f1e6-\U0001f1ff]{{2}} | \S )  # anything else is one visible character, such as a flag or ?,
          (?: \u200d [\u2190-\u2bff\U0001f300-\U0001faff]  #   with the emoji that are joined to it,
            | (?![\0-\xff]) [{marks}\U0001f3fb-\U0001f3ff]  #   its marks and its skin tone
          )*
        """,
        re.VERBOSE,
    )


@dataclass(frozen=True)
class Tokenizer:
    """`words` splits off punctuation, `spaces` takes tokenised text as it is, `chars` gives characters.

    An emoji or a Chinese character is one token.
    """

    tokens: str = "words"
    lowercase: bool = False
    keep_markers: bool = field(default=False, compare=False, repr=False)  # for a model that learned <s> as a word

    def __post_init__(self) -> None:
        check_choice("tokens", self.tokens, KINDS)

    def split(self, text: str) -> list[str]:
        if not self.keep_markers:
            text = " ".join(unmarked(text))
        if self.lowercase:
            text = text.lower()
        if not text.isascii():
            # é can be stored as one character or as two; both must give the same token.
            text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
        if self.tokens == "chars":
            return list(text)
        if self.tokens == "spaces":
            words = text.split()
        else:
            words = _word_or_symbol().findall(_CURLY_APOSTROPHE.sub("'", text) if "’" in text else text)
        return list(map(sys.intern, words))  # a million "the"s share one string

    def join(self, tokens: Iterable[str]) -> str:
        if self.tokens == "chars":
            return "".join(tokens)
        text = " ".join(tokens)
        return text if self.tokens == "spaces" else _SPACE_BESIDE_PUNCTUATION.sub("", text)

"""Cutting a text into tokens, and joining them again."""

import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import regex

from ..errors import check_choice

KINDS = ("words", "spaces", "chars")
UNKNOWN_TOKEN = "<unk>"

_LETTER = r"[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}]]"  # or a digit; these two scripts have no spaces to go by
_WORD_OR_SYMBOL = regex.compile(
    rf"""
      <unk>
    | {_LETTER}++                    # a word starts with letters and goes on through
      (?: [\p{{M}}\u200c\u200d]      #   combining marks and joiners,
        | ['_-]? {_LETTER}++         #   more letters, also after the inner sign of don't or well-known,
        | (?<=\d) [.,:] (?=\d)       #   and the inner sign of 3.14 or 10:30
      )*+
    | (?=[^\s\x1c-\x1f]) \X          # anything else, one visible character at a time: ? or an emoji
    """,
    regex.VERBOSE | regex.VERSION1,
)
_CURLY_APOSTROPHE = regex.compile(r"(?<=\w)’(?=\w)")
_INVISIBLE = regex.compile("[\ufeff\u00ad\ud800-\udfff]")  # a byte order mark, a soft hyphen, half an emoji
_SPACE_BESIDE_PUNCTUATION = regex.compile(r" (?=[.,;:!?%)\]}”’।](?: |$))|(?<=(?:^| )[(\[{“‘¿¡]) ")


@dataclass(frozen=True)
class Tokenizer:
    """`words` splits off punctuation, `spaces` takes tokenised text as it is, `chars` gives characters."""

    tokens: str = "words"
    lowercase: bool = False

    def __post_init__(self) -> None:
        check_choice("tokens", self.tokens, KINDS)

    def split(self, text: str) -> list[str]:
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
            words = _WORD_OR_SYMBOL.findall(_CURLY_APOSTROPHE.sub("'", text) if "’" in text else text)
        return list(map(sys.intern, words))  # a million "the"s share one string

    def join(self, tokens: Iterable[str]) -> str:
        if self.tokens == "chars":
            return "".join(tokens)
        text = " ".join(tokens)
        return text if self.tokens == "spaces" else _SPACE_BESIDE_PUNCTUATION.sub("", text)

"""From people's files to numbered tokens."""

from .corpus import Corpus, Labelled
from .prose import read
from .tokens import Tokenizer
from .vocabulary import BOUNDARY, UNKNOWN, Vocabulary

__all__ = ["BOUNDARY", "UNKNOWN", "Corpus", "Labelled", "Tokenizer", "Vocabulary", "read"]

"""From people's files to numbered tokens."""

from .corpus import Corpus, Labelled
from .labelled import read_labelled
from .prose import read
from .tokens import Tokenizer
from .vectors import read_vectors, write_vectors
from .vocabulary import BOUNDARY, UNKNOWN, Vocabulary

__all__ = [
    "BOUNDARY",
    "UNKNOWN",
    "Corpus",
    "Labelled",
    "Tokenizer",
    "Vocabulary",
    "read",
    "read_labelled",
    "read_vectors",
    "write_vectors",
]

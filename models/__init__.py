"""Language models and text classifiers on the minigrad engine, with one way to train, judge and save them.

Each model is one file here. They stand on text/, base/ and parts/; training/, using/ and cli/ stand on them.
"""

from .base.history import History
from .base.language_model import LanguageModel
from .base.predictions import Prediction, Score
from .classifier import Classifier
from .errors import InputError, Notice
from .feedforward import FeedForward
from .logistic import Logistic
from .ngram import NGram
from .perceptron import Perceptron
from .rnn import RNN
from .text import Corpus, Labelled, Tokenizer, Vocabulary, read, read_labelled, read_vectors, write_vectors
from .training.progress import Progress
from .training.train import train
from .using.embeddings import export_vectors, import_vectors, neighbours
from .using.evaluation import Accuracy, Evaluation, evaluate
from .using.loading import load
from .worked_examples import neuron, two_step_rnn

__all__ = [
    "RNN",
    "Accuracy",
    "Classifier",
    "Corpus",
    "Evaluation",
    "FeedForward",
    "History",
    "InputError",
    "Labelled",
    "LanguageModel",
    "Logistic",
    "NGram",
    "Notice",
    "Perceptron",
    "Prediction",
    "Progress",
    "Score",
    "Tokenizer",
    "Vocabulary",
    "evaluate",
    "export_vectors",
    "import_vectors",
    "load",
    "neighbours",
    "neuron",
    "read",
    "read_labelled",
    "read_vectors",
    "train",
    "two_step_rnn",
    "write_vectors",
]

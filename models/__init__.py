"""Language models and text classifiers on the minigrad engine, with one way to train, judge and save them."""

from .classifier import Classifier
from .embeddings import export_vectors, import_vectors, neighbours
from .errors import InputError, Notice
from .evaluation import Accuracy, Evaluation, evaluate
from .feedforward import FeedForward
from .history import History
from .language_model import LanguageModel
from .loading import load
from .logistic import Logistic
from .ngram import NGram
from .perceptron import Perceptron
from .predictions import Prediction, Score
from .progress import Progress
from .rnn import RNN
from .text import Corpus, Labelled, Tokenizer, Vocabulary, read, read_labelled, read_vectors, write_vectors
from .training import train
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

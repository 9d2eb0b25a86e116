"""Language models and text classifiers on the minigrad engine, with one way to train, judge and save them.

    ngram.py (with smoothing.py), logistic.py, feedforward.py, rnn.py, transformer.py, classifier.py,
    perceptron.py, worked_examples.py        one model each, its equations first: start here
    batching/     runs those equations on a batch, or on one text step by step
    layers/       first weights, and the GRU and the LSTM
    interface/    what every model can do: predict, score, generate, loss, save
    storage/      model files
    text/         reading files; tokens and the vocabulary

Each stands on those below it. On top are training/ (one loop for all models), lessons/, playground/ and cli/.
"""

from .classifier import Classifier
from .errors import InputError, Notice
from .feedforward import FeedForward
from .interface.embeddings import export_vectors, import_vectors, neighbours
from .interface.language_model import LanguageModel
from .interface.model import Recipe
from .interface.predictions import Prediction, Score
from .logistic import Logistic
from .ngram import NGram
from .perceptron import Perceptron
from .rnn import RNN
from .storage.history import History
from .storage.loading import load
from .storage.model_file import KINDS
from .text import Corpus, Labelled, Tokenizer, Vocabulary, read, read_labelled, read_vectors, write_vectors
from .training.evaluation import Accuracy, Evaluation, evaluate
from .training.progress import Progress
from .training.train import train
from .transformer import Transformer
from .worked_examples import neuron, two_step_rnn

# These names are in users' files, so they never change.
KINDS.update(
    ngram=NGram, logistic=Logistic, feedforward=FeedForward, rnn=RNN, transformer=Transformer, classifier=Classifier
)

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
    "Recipe",
    "Score",
    "Tokenizer",
    "Transformer",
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

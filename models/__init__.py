"""Language models and text classifiers on the minigrad engine, with one way to train, judge and save them.

    cli/  playground/  lessons/     what people run
    training/                       one loop for all models, and evaluation
    rnn.py  feedforward.py  logistic.py  transformer.py  classifier.py  ngram.py (with smoothing.py)
    perceptron.py  worked_examples.py       one model each, its equations first: START HERE
    common/                         what the models have in common, and their files
    text/                           reading files, tokens, the vocabulary, and cutting a text into batches

Each imports only from those below it.
"""

from .classifier import Classifier
from .common.embeddings import export_vectors, import_vectors, neighbours
from .common.history import History
from .common.language_model import LanguageModel
from .common.loading import load
from .common.model import Recipe
from .common.model_file import KINDS
from .common.predictions import Prediction, Score
from .errors import InputError, Notice
from .feedforward import FeedForward
from .logistic import Logistic
from .ngram import NGram
from .perceptron import Perceptron
from .rnn import RNN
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
    "RNN", "Accuracy", "Classifier", "Corpus", "Evaluation", "FeedForward", "History", "InputError", "Labelled",
    "LanguageModel", "Logistic", "NGram", "Notice", "Perceptron", "Prediction", "Progress", "Recipe", "Score",
    "Tokenizer", "Transformer", "Vocabulary", "evaluate", "export_vectors", "import_vectors", "load", "neighbours",
    "neuron", "read", "read_labelled", "read_vectors", "train", "two_step_rnn", "write_vectors",
]  # fmt: skip

"""What every model of text has, language model or classifier: a vocabulary, settings, a file, and batches."""

import inspect
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from operator import attrgetter
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

import minigrad as mg
from minigrad.files import FilePath
from minigrad.nn.members import members, summaries
from minigrad.nn.state import put

from ..errors import InputError, Notice, notice
from ..text import Corpus, Vocabulary
from ..text.batches import Ids, Stream
from ..text.limits import check_size
from .history import History
from .model_file import KINDS, Array, Arrays, Checkpoint, ModelFile, check_replaceable
from .rest import as_state, learned, rest_of
from .trials import fault_in_saving

BYTES_AT_ONCE = 2**26  # the largest array that one pass computes, which bounds memory
UNSEEN = -1  # the target of a label that training never saw
Gather = Callable[[mg.Tensor, Ids], mg.Tensor]
T = TypeVar("T")


class derived(Generic[T]):
    """Like `property`, but a user's own model is free to use the name, as in `self.size = 16`."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, model: object, cls: type | None = None) -> T:
        return self.compute(model) if model is not None else self  # type: ignore[return-value]


class Recipe(NamedTuple):
    """How a kind of model trains on a text of middling size, unless the user says otherwise."""

    epochs: int = 10
    batch_size: int = 32
    lr: float = 0.003
    optimizer: str = "adamw"
    bptt: int = 0
    schedule: str = "cosine"
    weight_decay: float = 0.05  # with adamw
    tiny_lr: float | None = None  # for a text of one or two batches, if `lr` would not get far in so few updates


def columns_of(W: mg.Tensor, columns: Ids) -> mg.Tensor:
    return W[:, columns]


class Plan(NamedTuple):
    """How to go through a text once."""

    batch_size: int
    bptt: int = 0
    rng: np.random.Generator | None = None  # shuffles; None when evaluating
    gather: Gather = columns_of  # how to take columns of the model's `sparse_matrix`
    sampled: bool = False  # with a sampled softmax, a batch costs less the fewer different words it has


class Batch(NamedTuple):
    """Some predictions to make: `scores(ids)` runs the model, and gives [predictions, classes]."""

    ids: Ids  # the words to read
    scores: Callable[[Ids], mg.Tensor]
    positions: Ids  # which of the stream's targets are predicted
    unfinished: bool = False  # the next batch belongs to the same update


class Model(mg.nn.Module):
    vocab: Vocabulary
    settings: dict[str, Any]  # load() rebuilds the model as cls(vocab, **settings)
    _unsaved: dict[str, Any]  # the constructor's arguments that no file can hold, such as functions
    _unsearched = mg.nn.Module._unsearched | {"settings", "_unsaved", "_loading", "recipe", "checkpoint"}
    _loading = False  # whether it is being built for a file
    checkpoint: Checkpoint | None = None
    recipe = Recipe()
    carry: bool = False  # whether the history runs on from one line into the next
    word_tables: tuple[str, ...] = ()  # the attributes with a row for each word, which allow a sampled softmax

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note the constructor's arguments, so that a user's own model can be saved as it is."""
        model = super().__new__(cls, *args, **kwargs)
        model.settings, model._unsaved = {}, {}
        takes = inspect.getfullargspec(cls.__init__)
        names = takes.args[1:]
        further = list(args[max(1, len(names)) :])
        given = dict(zip(names, args)) | kwargs | ({str(takes.varargs): further} if further else {})
        for name, value in given.items():
            if isinstance(value, Vocabulary) or (name == "seed" and cls in KINDS.values()):
                continue  # the file holds the vocabulary, and all that the seed decided
            try:
                model.remember(**{name: _with_text_keys(value)})
            except InputError:
                model._unsaved[name] = value
        return model

    def __init__(self, vocab: Vocabulary, **settings: Any) -> None:
        if not isinstance(vocab, Vocabulary):
            raise InputError(f"A model's first argument is a Vocabulary(text); got {type(vocab).__name__}.")
        if not (self.is_own or self._loading):
            check_size(**{name: settings.get(name) for name in ("layers", "context", "length")})
        self.vocab = vocab
        self.remember(**settings)

    @classmethod
    def rebuilt(cls, vocab: Vocabulary, settings: dict[str, Any], features: Any) -> Self:
        """Hook: the model that a file's settings describe. `features` is what the user gave to `load`."""
        takes, named = inspect.getfullargspec(cls.__init__), dict(settings)
        further = named.pop(str(takes.varargs), [])  # *args, which those before it must go with
        before = [named.pop(name) for name in takes.args[2:]] if further else []
        with warnings.catch_warnings(action="ignore", category=Notice):  # such as how much memory training needs
            model = cls.__new__(cls, vocab, *before, *further, **named)
            model._loading = True
            cls.__init__(model, vocab, *before, *further, **named)
        model._notes.start = summaries(model)
        return model

    def remember(self, **settings: Any) -> None:
        """Add to the settings that the model file keeps, as they will come back from its JSON."""
        try:
            self.settings |= json.loads(json.dumps(settings, default=np.generic.item))
        except (TypeError, ValueError):
            raise InputError(f"Settings must be numbers, text or lists of them; got {settings!r:.200}.") from None

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({self.vocab!r}{settings})"

    @derived
    def kind(self) -> str:
        """The model's name in its file and on the command line, such as "rnn"."""
        return {cls: kind for kind, cls in KINDS.items()}.get(type(self), f"class {type(self).__name__}")

    @derived
    def is_own(self) -> bool:
        """Whether the class is the user's."""
        return type(self) not in KINDS.values()

    def needs_trial(self) -> bool:
        """Whether the class is the user's, or the model has been altered by hand, as in `model.f = mg.relu`."""
        modules = self.modules()
        return self.is_own or any(_but_rng(summaries(module)) != _but_rng(module._notes.start) for module in modules)

    @derived
    def size(self) -> int:
        """The number of parameters."""
        return sum(parameter.size for parameter in self.parameters())

    @derived
    def history(self) -> History:
        """The losses of the latest training run, up to its last finished epoch."""
        return self.checkpoint.history if self.checkpoint else History()

    def save(self, path: FilePath, *, checkpoint: bool = True, overwrite: bool = False) -> None:
        """Write the model file. Without the `checkpoint` it is smaller, but training cannot resume from it.

        A file that holds another run's unfinished training is replaced only with `overwrite`.
        """
        if not overwrite:
            check_replaceable(path, self.checkpoint)
        if fault := fault_in_saving(self):
            raise InputError(fault)
        self.as_file(self.arrays(), self.checkpoint if checkpoint else None).write(path)

    def as_file(self, arrays: Arrays, checkpoint: Checkpoint | None) -> ModelFile:
        needs = [name for name in self._unsaved if name not in self.settings and name != "seed"]
        return ModelFile(self.kind, self.settings, needs, self.vocab, arrays, checkpoint, rest_of(self))

    def arrays(self) -> Arrays:
        """Hook: everything that the model has learned, by name. These need not be copies."""
        return learned(self)

    def load_arrays(self, arrays: Arrays) -> None:
        """Hook: take back what `arrays` gave."""
        self.load_state_dict(as_state(self, arrays))

    def prepare(self, corpus: Corpus) -> None:
        """Hook: `train` calls this first, for whatever is learned by counting rather than by descent."""

    # What the one training loop and the one evaluator ask of a model.

    def stream(self, corpus: Corpus) -> Stream:
        return Stream.of(corpus.sequences, self.vocab)

    def make_batches(self, stream: Stream, plan: Plan) -> Iterator[Batch]:
        """Every target of the stream, a batch at a time. Each is to be scored once, before the next is asked for."""
        raise NotImplementedError

    def trial_stream(self) -> Stream:
        """A few lines of words from all over the vocabulary, to try the model on."""
        words = np.random.default_rng(0).permutation(len(self.vocab) - 1)[:48] + 1
        return Stream.of([self.vocab.decode(line.tolist()) for line in np.resize(words, (4, 12))], self.vocab)

    def trial_answers(self) -> Array:
        with self.evaluating():
            return np.concatenate([scores.data for scores, _ in self.judge(self.trial_stream())])

    def trial_scores(self, stream: Stream) -> mg.Tensor:
        """One small batch's scores as in training, which makes any weight that `forward` leaves until it is needed."""
        with self._in_mode(training=True):
            batch = next(self.make_batches(stream, Plan(min(4, self.room(stream, 0)), self.recipe.bptt)))
            return batch.scores(batch.ids)

    def find_word_tables(self) -> list[mg.Tensor]:
        """The tensors that `word_tables` names, each once."""
        with suppress(AttributeError):
            found = [attrgetter(path)(self) for path in self.word_tables]
            if all(isinstance(table, mg.Tensor | None) for table in found):
                return list(dict.fromkeys(table for table in found if table is not None))
        raise InputError(f'word_tables must be paths to tensors, such as ("C.weight",); got {self.word_tables!r}.')

    def sparse_matrix(self) -> mg.Tensor | None:
        """A matrix of which each batch gathers only a few columns, so that only those need an update."""
        return None

    def count_examples(self, stream: Stream, bptt: int) -> tuple[int, int]:
        """How many of the things that `batch_size` counts are in the stream, and the most steps in one."""
        raise NotImplementedError

    def room(self, stream: Stream, bptt: int) -> int:
        """The most examples that fit into one pass."""
        _, steps = self.count_examples(stream, bptt)
        itemsize = max((parameter.dtype.itemsize for parameter in self.parameters()), default=8)
        return max(1, BYTES_AT_ONCE // (itemsize * steps * self.step_width()))

    def step_width(self) -> int:
        """The most numbers that one step puts in one array: its scores, or else a generous hidden layer."""
        return max(len(self.vocab), 2048)

    def judge(self, stream: Stream, batch_size: int | None = None) -> Iterator[tuple[mg.Tensor, Ids]]:
        """Each batch's scores and positions, for use inside `with model.evaluating():`."""
        bptt = self.recipe.bptt
        size = min(batch_size or 256, self.room(stream, bptt) // 3 or 1)  # the memory of smaller arrays gets reused
        return ((batch.scores(batch.ids), batch.positions) for batch in self.make_batches(stream, Plan(size, bptt)))

    def target_losses(self, stream: Stream, batch_size: int | None = None) -> Array:
        """−ln P of each of the stream's targets."""
        losses = np.zeros(len(stream.targets))
        with self.evaluating():
            for logits, positions in self.judge(stream, batch_size):
                losses[positions] = mg.cross_entropy(logits, stream.targets[positions], reduction="none").data
        return losses

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """No dropout and no graph inside this block."""
        with self.without_dropout(), mg.no_grad():
            yield

    def without_dropout(self) -> AbstractContextManager[None]:
        return self._in_mode(training=False)

    @contextmanager
    def _in_mode(self, training: bool) -> Iterator[None]:
        before = {id(module): module.training for module in self.modules()}
        try:
            self.train(training)
            yield
        finally:
            for module in self.modules():
                vars(module)["training"] = before.get(id(module), before[id(self)])

    @contextmanager
    def standing_in(self, stand_ins: dict[mg.Tensor, mg.Tensor]) -> Iterator[None]:
        """In this block, the equations find other tensors in the place of these weights."""
        found = [place for place in members(self, mg.Tensor, again=True) if place.value in stand_ins]
        try:
            for place in found:
                put(place.owner, place.place, stand_ins[place.value])
            yield
        finally:
            for place in found:
                put(place.owner, place.place, place.value)

    def split(self, text: str) -> list[str]:
        """The tokens of a text that the user typed, with a notice that names the unknown ones."""
        if not isinstance(text, str):
            raise InputError(f"Give one text as a string; got {type(text).__name__}.")
        tokens = self.vocab.tokenizer.split(text)
        if unknown := list(dict.fromkeys(token for token in tokens if token not in self.vocab)):
            named = ", ".join(map(repr, unknown[:10])) + (", …" if len(unknown) > 10 else "")
            notice(f"Not in the vocabulary, so read as <unk>: {named}.")
        return tokens

    def checked(self, text: Corpus) -> Corpus:
        """The text as this model reads it."""
        if not isinstance(text, Corpus):
            raise InputError('Give the text as read(path) or Corpus(["a list", "of texts"]).')
        ours = self.vocab.tokenizer
        if text.tokenizer != ours:
            raise InputError(
                f"The text was split with {text.tokenizer}, but the model's vocabulary with {ours}. "
                f"Read the text with tokens={ours.tokens!r}, lowercase={ours.lowercase}."
            )
        return text.as_written(ours) if ours.keep_markers else text


def _but_rng(held: dict[Any, Any]) -> dict[Any, Any]:
    """Training gives each Dropout a new generator, which alters nothing."""
    return held | {("rng",): None}


def _with_text_keys(setting: Any) -> Any:
    """JSON would turn the key 1 into "1", and so give another model back."""
    if isinstance(setting, dict) and not all(isinstance(key, str) for key in setting):
        raise InputError("The keys of a setting must be text.")
    for part in setting.values() if isinstance(setting, dict) else setting if isinstance(setting, list | tuple) else ():
        _with_text_keys(part)
    return setting


def check_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise InputError(f"The first argument must be a language model or a Classifier; got {model!r:.60}.")
    return model

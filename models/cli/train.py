"""`minigrad train`. Flags are named as the library's arguments, and only those typed are passed on."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from minigrad.files import expanded

from .. import NGram, import_vectors
from .. import evaluate as measure
from .. import train as fit
from ..common.history import History
from ..common.loading import load
from ..common.model import Model
from ..common.model_file import KINDS
from ..errors import InputError, check_choice
from ..text import Corpus, Labelled, Tokenizer, Vocabulary
from ..text.tokens import UNKNOWN_TOKEN
from ..text.vectors import vector_width
from .evaluate import figures, say_results
from .flags import Json, argument, check_output, flag, given, panel, refuse, spelled, takes
from .reading import LABELS, READING, TEXTS, read_as_flagged, read_as_trained
from .terminal import figure, say, say_json, tell

TOKENS = panel(
    READING,
    tokens=("NAME", "words (default), spaces or chars."),
    lowercase=(bool, "Put all text in small letters."),
    vocab_size=(int, "At most N tokens; rarer ones become <unk>."),
)
SETTINGS = panel(
    "The model",
    context=(int, "The history's length, n-1. Default 2; feedforward 3; transformer 64."),
    smoothing=("NAME", "kneser-ney (default), add-k, backoff or none."),
    k=(float, "What add-k adds to each count. Default 1."),
    suffixes=("A,B", "Logistic features, such as able,ing."),
    cell=("NAME", "elman (default; a classifier's is gru), gru or lstm."),
    pool=("NAME", "mean (default), max, pad or rnn."),
    length=(int, "The most tokens that a classifier reads."),
    embedding=(int, "An embedding's width."),
    hidden=(int, "The hidden layer's width."),
    layers=(int, "A transformer's layers."),
    heads=(int, "The attention heads in each layer."),
    activation=("NAME", "tanh (default), sigmoid, relu or identity."),
    dropout=(float, "The share of units dropped in training."),
    bias=(bool, "Whether layers have biases."),
    tied=(bool, "Use the embeddings as output weights."),
    carry=(bool, "Carry the history across lines."),
)
OPTIONS = panel(
    "Training (all but ngram; 0 turns a thing off)",
    epochs=(int, "The most passes over the text."),
    lr=(float, "The learning rate."),
    batch_size=("N", "Examples an update: 1 is online, `full` is all."),
    optimizer=("NAME", "sgd, adagrad, rmsprop, adam, adamw or rprop."),
    momentum=(float, "For sgd."),
    eps=(float, "For adam and adamw. A larger one acts more like sgd."),
    schedule=("NAME", "The rate's course: cosine, linear or constant."),
    clip=(float, "The largest gradient norm."),
    weight_decay=(float, "How hard weights are pulled to 0."),
    bptt=(int, "The steps that an RNN's gradient goes back."),
    samples=(int, "The words in a sampled softmax; 0 is the full one."),
    workers=(int, "The processes that share each batch, on Linux."),
    patience=(int, "Stop after N epochs that are no better."),
    held_out=(float, "The share to validate on, without --valid."),
    rare=(float, "The share of once-seen words shown as <unk>."),
)


@takes(TOKENS | TEXTS | LABELS | SETTINGS | OPTIONS)
def train(
    kind: Annotated[str, argument(", ".join(KINDS) + ".", "KIND")],
    file: Annotated[Path, argument("Text, one sequence a line; for a classifier, labelled texts or a folder.", "FILE")],
    out: Annotated[Path, flag("The model file to write, after every epoch.", metavar="MODEL")],
    valid: Annotated[Path | None, flag("Text to pick the best epoch on.", metavar="FILE")] = None,
    seed: Annotated[int | None, flag("The same seed gives the same model. Default 0.", metavar="N")] = None,
    resume: Annotated[bool, flag("Carry on from MODEL's last finished epoch.", None, "--resume")] = False,
    overwrite: Annotated[bool, flag("Replace an unfinished run in MODEL.", None, "--overwrite")] = False,
    plot: Annotated[Path | None, flag("Write the learning curve: .png, .svg or .pdf.", metavar="FILE")] = None,
    quiet: Annotated[bool, flag("Print no settings and no progress.", None, "--quiet")] = False,
    as_json: Json = False,
    vectors: Annotated[Path | None, flag("Start the embeddings from word2vec or GloVe.", metavar="FILE")] = None,
    **flags: Any,
) -> None:
    """Train a model on a file. What you leave out is chosen to suit the file, and printed."""
    flags = _understood(locals() | flags)
    check_output(out, keep=[file, valid, vectors])
    if plot:
        check_output(plot, keep=[file, valid, vectors, out], suffixes=(".png", ".svg", ".pdf"))

    model = _resumed(flags) if resume else None
    text = _read(file, model, flags)
    valid_text = _read(valid, model, flags | {"limit": None}) if valid else None
    if isinstance(text, Labelled) and "limit" in flags and len(set(text.labels)) < 2:
        raise InputError(f"A classifier needs two labels, and --limit {flags['limit']} leaves only {text.labels[0]!r}.")
    model = model or _new(text, flags)
    try:
        options = given(flags, [*OPTIONS, "seed"])
        history = fit(
            model, text, valid_text, out=out, resume=resume, overwrite=overwrite, progress=not quiet, **options
        )
    except KeyboardInterrupt:
        kept = f"{out} holds the run up to epoch {model.history.epochs}. Add --resume to carry on."
        tell(f"Stopped. {kept if model.history.epochs else 'No epoch had finished.'}")
        raise typer.Exit(130) from None

    if plot and history.epochs:
        history.plot(plot)
    if history.diverged and not history.epochs:
        _keep_the_start(model, out)
    elif not (quiet or history.diverged) and history.epochs < history.options.get("epochs", 0):
        tell(f"Stopped early: no better validation loss since epoch {history.best_epoch}. See --patience.")
    if isinstance(text, Labelled) and history.options["held_out"]:  # a loss says little, so show the accuracy too
        valid_text = _held_out_examples(text, history)
    _report(model, history, valid_text, flags)
    if history.diverged:
        raise typer.Exit(1)


def _understood(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags as the library takes them, once it is certain that all apply to this kind of model."""
    kind = flags["kind"]
    check_choice("The kind of model", kind, KINDS)
    for name in [*SETTINGS, "vectors"]:
        setting = "embedding" if name == "vectors" else name
        takers = [other for other, cls in KINDS.items() if setting in inspect.signature(cls.__init__).parameters]
        if kind not in takers:
            refuse(flags, [name], f"to {kind}; it is for {', '.join(takers)}")
    if kind == "ngram":
        refuse(flags | {"resume": flags["resume"] or None}, [*OPTIONS, "plot", "resume"], "to ngram, which counts")
    if kind != "rnn":
        refuse(flags, ["bptt"], f"to {kind}; it is for rnn")
    if kind == "classifier" and flags.get("pool") != "rnn" and not flags["resume"]:
        refuse(flags, ["cell"], "to a classifier without --pool rnn")
    if flags["resume"] and flags["overwrite"]:
        raise InputError("Give either --resume, to carry on with a run, or --overwrite, to start again.")
    if flags["valid"]:
        refuse(flags, ["held_out"], "when there is a --valid file")
    if "suffixes" in flags:
        flags["suffixes"] = [part.strip().lstrip("-") for part in flags["suffixes"].split(",") if part.strip()]
    if flags.get("batch_size", "").isdecimal():
        flags["batch_size"] = int(flags["batch_size"])
    return flags


def _read(path: Path, resumed: Model | None, flags: dict[str, Any]) -> Corpus:
    if resumed:
        return read_as_trained(path, resumed, flags)
    tokenizer = Tokenizer(**given(flags, ["tokens", "lowercase"]))
    return read_as_flagged(path, tokenizer, flags, labelled=flags["kind"] == "classifier")


def _new(text: Corpus, flags: dict[str, Any]) -> Model:
    cls, vectors = KINDS[flags["kind"]], flags["vectors"]
    seeded = "seed" in inspect.signature(cls.__init__).parameters
    settings = given(flags, [*SETTINGS, "seed"] if seeded else SETTINGS)
    if vectors:
        settings.setdefault("embedding", vector_width(vectors))
    model: Model = cls(Vocabulary(text, flags.get("vocab_size")), **settings)
    if vectors:
        import_vectors(model, vectors)
    return model


def _resumed(flags: dict[str, Any]) -> Model:
    """The saved model. Flags that describe it may be left out, but must not contradict it."""
    out = flags["out"]
    model: Model = load(out)
    if model.kind != flags["kind"]:
        raise InputError(f"{out} holds a model of kind {model.kind}, so it cannot resume as {flags['kind']}.")
    saved = model.settings | vars(model.vocab.tokenizer) | {"vocab_size": len(model.vocab)}
    for name, value in given(flags, SETTINGS | TOKENS).items():
        never_reached = name == "vocab_size" and value > saved[name]
        if value != saved.get(name) and not never_reached:
            raise InputError(
                f"{out} was started with {name} = {saved.get(name)}, which cannot change. "
                f"Leave out {spelled(name, value)}, or --resume."
            )
    return model


def _keep_the_start(model: Model, out: Path) -> None:
    """After a divergence in the first epoch the best model is the untrained one, which must replace no other."""
    if expanded(out).exists():
        tell(f"{out} was left as it was.")
    else:
        model.save(out)
        tell(f"{out} holds the untrained model.")


def _held_out_examples(text: Corpus, history: History) -> Corpus:
    """Those that training validated on, with the words that it never saw as unknown."""
    rest, held_out = text.split(history.options["held_out"], history.options["seed"])
    seen = {word for words in rest.sequences for word in words}
    held_out.sequences = [[word if word in seen else UNKNOWN_TOKEN for word in words] for words in held_out.sequences]
    return held_out


def _report(model: Model, history: History, valid: Corpus | None, flags: dict[str, Any]) -> None:
    out = str(flags["out"])
    saved = history.epochs > 0 or not history.diverged
    result = measure(model, valid) if valid and saved else None
    if flags["as_json"]:
        summary: dict[str, Any] = {"model": out if saved else None, "kind": model.kind, "size": model.size}
        summary |= {"vocabulary": len(model.vocab), "settings": model.settings, "options": history.options}
        summary |= {"train": history.train, "valid": history.valid, "best_epoch": history.best_epoch}
        summary |= {"seconds": history.seconds, "diverged": history.diverged}
        say_json(summary | {"evaluation": figures(result) if result else None})
    elif saved:
        kept = f", from epoch {history.best_epoch} of {history.epochs}" if history.epochs else ""
        loss = f" (validation loss {figure(min(history.valid), 4)})" if history.valid else ""
        size = f"{model.size:,} {'n-grams' if isinstance(model, NGram) else 'parameters'}"
        say(f"Saved {out}: {model.kind}, {size}{kept}{loss}.")
        if result:
            say(f"On {flags['valid'] or 'the held-out examples'}:")
            say_results([(out, model, result)])

"""`minigrad explain` and `minigrad inspect`: backpropagation through a formula or a trained model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import minigrad as mg
from minigrad.core import ancestors
from minigrad.show.formula.parser import FormulaError, Formulas, plain_name

from .. import Classifier, LanguageModel, Logistic, Transformer, load
from ..errors import InputError, check_choice, notice, write_errors
from ..text import BOUNDARY
from ..text.limits import INSPECTED_TOKENS, check_limit
from ..text.vocabulary import START_TOKEN
from .flags import Json, ModelPath, argument, check_output, flag, refuse, takes
from .terminal import say, say_json, say_table, shown, tell

PICTURES = (".html", ".svg", ".png", ".pdf", ".dot")
VIEWS = ("graph", "layers", "flow")
FORMS = ("text", "latex", "code")
JSON_NUMBERS = 20_000_000  # each takes about 70 bytes on its way out
NARROW = 12  # tokens whose attention fits a table; of more, each one's three largest weights are listed
WIDE = 1_000_000  # numbers in a logistic model's W; each step of a derivation would hold as many

OUTPUT = {
    "out": Annotated[Path, flag("A page to step through (.html) or a picture (.svg .png .pdf .dot).", metavar="FILE")],
    "view": Annotated[str, flag("What --out shows: graph, layers, or flow (gradient size by layer).", metavar="KIND")],
    "lr": Annotated[float, flag("The learning rate of the page's update. Default: 0.1.", metavar="X")],
    "form": Annotated[str, flag("text (default), latex, or code: a NumPy program.", None, "--format", metavar="FORM")],
    "brief": Annotated[bool, flag("Only the equations, for a slide.")],
    "as_json": Json,
}


@dataclass(frozen=True)
class Output:
    """What the flags of OUTPUT ask to be printed and written."""

    out: Path | None = None
    view: str | None = None
    lr: float | None = None
    form: str = "text"
    brief: bool = False
    as_json: bool = False

    @property
    def is_page(self) -> bool:
        return self.out is not None and self.out.suffix.lower() == ".html"

    def check(self, model: Path | None = None) -> None:
        check_choice("--format", self.form, FORMS)
        check_choice("--view", self.view or "graph", VIEWS)
        if self.lr is not None and not 0 < self.lr < math.inf:
            raise InputError(f"--lr must be a number above 0; got {self.lr}.")
        if self.out:
            check_output(self.out, keep=[model], suffixes=PICTURES)
        if self.is_page and self.view == "flow":
            raise InputError("--view flow is one picture, with no steps. End --out in .svg, .png or .pdf.")
        if self.view and not self.out:
            notice("--view has no effect without --out.")
        if self.lr and not self.is_page:
            notice("--lr has no effect without a page, such as --out steps.html.")

    def show(self, L: mg.Tensor, chosen: Mapping[str, mg.Tensor], by_hand: bool, **more: Any) -> None:
        """Weights that were chosen `by_hand`, with --wrt, are also the ones that the page's update moves."""
        if self.out:
            self._write(self.out, L, list(chosen.values()), by_hand)
        derivations = {name: mg.explain(L, tensor, brief=self.brief) for name, tensor in chosen.items()}
        if self.as_json:
            gradients = {
                name: {"value": np.asarray(d.value).tolist(), "formula": d.formula} | {f: _form(d, f) for f in FORMS}
                for name, d in derivations.items()
            }
            say_json({"loss": L.item(), "gradients": gradients, **more})
        else:
            opening = [f"{L.name} = {L:.6g}"] if self.form == "text" and not self.brief else []
            say("\n\n".join([*opening, *(_form(d, self.form) for d in derivations.values())]))
        if self.out:
            tell(f"Wrote {self.out}.")

    def _write(self, out: Path, L: mg.Tensor, chosen: list[mg.Tensor], by_hand: bool) -> None:
        try:
            with write_errors():
                if self.is_page:
                    update = [t for t in chosen if by_hand and not t.op] or None
                    mg.explore(L, out, view=self.view, lr=self.lr or 0.1, update=update)
                else:
                    view = self.view or "graph"
                    mg.draw(L, out, view=view, wrt=chosen[0] if len(chosen) == 1 and view == "graph" else None)
        except InputError:
            raise
        except ValueError as error:  # this graph has no such view, or this view no such file
            raise InputError(str(error)) from None


@takes(OUTPUT)
def explain(
    formulas: Annotated[str, argument('Such as "h = tanh(w*x); L = (y - h)^2".', "FORMULAS")],
    at: Annotated[list[str] | None, flag("The values, such as w=0.5,x=1.5,y=1.", metavar="VALUES")] = None,
    wrt: Annotated[
        list[str] | None,
        flag("Differentiate by these (default: all). A page's update moves them.", metavar="NAMES"),
    ] = None,
    **flags: Any,
) -> None:
    """Derive the last formula's gradient by the chain rule, in symbols and in numbers."""
    output = Output(**flags)
    output.check()
    reader = Formulas("--at ")
    try:
        for values in at or []:
            reader.read(values, need_names=True)
        L = reader.read(formulas)
    except FormulaError as error:
        raise InputError(str(error)) from None
    if L is None:
        raise InputError('Give a formula, such as: minigrad explain "y = x^2" --at x=3')
    if L.size != 1:
        raise InputError(f"{L.name} has shape {L.shape}, but a loss is one number. End with sum(…) or mean(…).")

    used = _used(L, reader.tensors)
    if not used:
        raise InputError(f"{L.name} depends on no named value, so there is nothing to differentiate by.")
    leaves = {name: tensor for name, tensor in reader.tensors.items() if tensor.op is None}
    if unused := [name for name in leaves if name not in used]:
        notice(f"{L.name} does not depend on {', '.join(unused)}.")
    chosen = _chosen(wrt, used) if wrt else {name: leaves[name] for name in leaves if name in used}
    output.show(L, chosen, by_hand=bool(wrt))


@takes(OUTPUT)
def inspect(
    path: ModelPath,
    text: Annotated[str, argument("A few words, in quotes.", "TEXT")],
    wrt: Annotated[
        list[str] | None, flag("Derive these weights' gradients. A page's update moves them.", metavar="NAMES")
    ] = None,
    target: Annotated[str | None, flag("Predict only this token after TEXT.", metavar="TOKEN")] = None,
    label: Annotated[str | None, flag("A classifier's right answer. Default: its own.", metavar="NAME")] = None,
    **flags: Any,
) -> None:
    """Follow backpropagation through a trained neural model, on your own words. Show a Transformer's attention."""
    output = Output(**flags)
    output.check(path)
    model = load(path)
    check_limit("The text", len(model.vocab.encode(text)), INSPECTED_TOKENS, "tokens", "Give a few words.")
    weights = dict(model.named_parameters())
    if not weights:
        raise InputError(f"{path} is a count model, which has no gradients. See its workings with score.")
    if not output.out and not wrt and not isinstance(model, Transformer):
        raise InputError(f"Give --out steps.html or --out graph.svg, or --wrt with one of {', '.join(weights)}.")
    in_json = _chosen(wrt, weights) if output.as_json else {}
    advice = "Leave out --json, or read mg.explain(L, W).value in Python."
    check_limit("The JSON", sum(weight.size for weight in in_json.values()), JSON_NUMBERS, "numbers", advice)
    if isinstance(model, Classifier):
        refuse({"target": target}, ["target"], "to a classifier; give --label")
        L = model.loss(text, label)
    else:
        assert isinstance(model, LanguageModel)
        refuse({"label": label}, ["label"], "to a language model; give --target")
        if isinstance(model, Logistic) and model.W.size > WIDE and "W" not in in_json:
            L = model.loss(text, target, narrow=True)
            (weights["W"],) = (t for t in ancestors(L) if t.name == "W")
            notice(f"W stands for the {weights['W'].shape[1]} columns that this text reads. The others' gradient is 0.")
        else:
            L = model.loss(text, target)
    more = {"attention": _attention(model, text, target is not None)} if isinstance(model, Transformer) else {}
    output.show(L, _chosen(wrt, _used(L, weights)), by_hand=True, **more)
    if more and output.form == "text" and not output.as_json:
        _say_attention(**more["attention"])


def _attention(model: Transformer, text: str, last: bool) -> dict[str, Any]:
    """The tokens as read, and the weights [layer, head, from, to]: each layer's softmax in the graph."""
    ids = np.append(BOUNDARY, model.vocab.encode(model.split(text)))
    if len(ids) > model.max_length:
        end = "last" if last else "first"
        notice(f"The attention is that of the {end} {model.max_length} tokens, as many as the model reads at once.")
    ids = ids[-model.max_length :] if last else ids[: model.max_length]
    with model.without_dropout():
        weights = [t.data[0].tolist() for t in ancestors(model.forward(ids[None])) if t.op and t.op.name == "softmax"]
    return {"tokens": [START_TOKEN if id == BOUNDARY else model.vocab.tokens[id] for id in ids], "weights": weights}


def _say_attention(tokens: list[str], weights: list[list[list[list[float]]]]) -> None:
    words = list(map(shown, tokens))
    for layer, heads in enumerate(weights, 1):
        for head, A in enumerate(heads, 1):
            say(f"\nAttention in layer {layer}, head {head}: how much each token takes from those up to it")
            if len(words) <= NARROW:
                rows = ([word, *(f"{a:.2f}" for a in A[i][: i + 1])] for i, word in enumerate(words))
                say_table(["", *words], (row + [""] * (len(words) + 1 - len(row)) for row in rows))
            else:
                most = (np.argsort(A[i][: i + 1])[::-1][:3] for i in range(len(words)))
                lists = ("  ".join(f"{words[j]} {A[i][j]:.2f}" for j in top) for i, top in enumerate(most))
                say_table(["token", "most from"], zip(words, lists), words=2)


def _used(L: mg.Tensor, tensors: Mapping[str, mg.Tensor]) -> dict[str, mg.Tensor]:
    """Those of the tensors that L is computed from."""
    for tensor in tensors.values():
        tensor.grad = None
    with np.errstate(all="ignore"):
        L.backward()
    return {name: tensor for name, tensor in tensors.items() if tensor.grad is not None and tensor is not L}


def _chosen(wrt: list[str] | None, tensors: Mapping[str, mg.Tensor]) -> dict[str, mg.Tensor]:
    known = {plain_name(name): name for name in tensors}
    chosen = {}
    for typed in (name for names in wrt or [] for name in names.split(",")):
        if (name := known.get(plain_name(typed))) is None:
            raise InputError(f"--wrt must be among what the loss depends on ({', '.join(tensors)}); got {typed!r}.")
        chosen[name] = tensors[name]
    return chosen


def _form(derivation: Any, form: str) -> str:
    return str(derivation if form == "text" else getattr(derivation, form))

"""`minigrad explain` and `minigrad inspect`: backpropagation through a formula or a trained model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

import minigrad as mg
from minigrad.show.formula.parser import FormulaError, Formulas, plain_name

from .. import Classifier, LanguageModel, load
from ..errors import InputError, check_choice, notice
from ..text.limits import check_limit
from .flags import Json, ModelPath, argument, check_output, flag, refuse
from .terminal import say, say_json, tell

PICTURES = (".html", ".svg", ".png", ".pdf", ".dot")
FORMS = ("text", "latex", "code")
JSON_NUMBERS = 20_000_000  # each takes about 70 bytes on its way out

Out = Annotated[
    Path | None, flag("A page to step through (.html) or a picture (.svg, .png, .pdf, .dot).", metavar="FILE")
]
Form = Annotated[str, flag("text (default), latex, or code: a NumPy program.", None, "--format", metavar="FORM")]


def explain(
    formulas: Annotated[str, argument('Such as "h = tanh(w*x); L = (y - h)^2".', "FORMULAS")],
    at: Annotated[list[str] | None, flag("The values, such as w=0.5,x=1.5,y=1.", metavar="VALUES")] = None,
    wrt: Annotated[list[str] | None, flag("Differentiate by these. Default: all.", metavar="NAMES")] = None,
    out: Out = None,
    form: Form = "text",
    as_json: Json = False,
) -> None:
    """Derive the last formula's gradient by the chain rule, in symbols and in numbers."""
    _check(out, form)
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
    _show(L, chosen, out, form, as_json)


def inspect(
    path: ModelPath,
    text: Annotated[str, argument("A few words, in quotes.", "TEXT")],
    out: Out = None,
    wrt: Annotated[list[str] | None, flag("Derive these weights' gradients.", metavar="NAMES")] = None,
    target: Annotated[str | None, flag("Predict only this token after TEXT.", metavar="TOKEN")] = None,
    label: Annotated[str | None, flag("A classifier's right answer. Default: its own.", metavar="NAME")] = None,
    form: Form = "text",
    as_json: Json = False,
) -> None:
    """Follow backpropagation through a trained neural model, on your own words."""
    _check(out, form, path)
    model = load(path)
    weights = dict(model.named_parameters())
    if not weights:
        raise InputError(f"{path} is a count model, which has no gradients. See its workings with score.")
    if not out and not wrt:
        raise InputError(f"Give --out steps.html or --out graph.svg, or --wrt with one of {', '.join(weights)}.")
    if as_json:
        numbers = sum(weight.size for weight in _chosen(wrt or [], weights).values())
        advice = "Leave out --json, or read mg.explain(L, W).value in Python."
        check_limit("The JSON", numbers, JSON_NUMBERS, "numbers", advice)
    if isinstance(model, Classifier):
        refuse({"target": target}, ["target"], "to a classifier; give --label")
        L = model.loss(text, label)
    else:
        assert isinstance(model, LanguageModel)
        refuse({"label": label}, ["label"], "to a language model; give --target")
        L = model.loss(text, target)
    _show(L, _chosen(wrt or [], _used(L, weights)), out, form, as_json)


def _check(out: Path | None, form: str, model: Path | None = None) -> None:
    check_choice("--format", form, FORMS)
    if out:
        check_output(out, keep=[model], suffixes=PICTURES)


def _used(L: mg.Tensor, tensors: Mapping[str, mg.Tensor]) -> dict[str, mg.Tensor]:
    """Those of the tensors that L is computed from."""
    for tensor in tensors.values():
        tensor.grad = None
    with np.errstate(all="ignore"):
        L.backward()
    return {name: tensor for name, tensor in tensors.items() if tensor.grad is not None and tensor is not L}


def _chosen(wrt: list[str], tensors: Mapping[str, mg.Tensor]) -> dict[str, mg.Tensor]:
    known = {plain_name(name): name for name in tensors}
    chosen = {}
    for typed in (name for names in wrt for name in names.split(",")):
        if (name := known.get(plain_name(typed))) is None:
            raise InputError(f"--wrt must be among what the loss depends on ({', '.join(tensors)}); got {typed!r}.")
        chosen[name] = tensors[name]
    return chosen


def _show(L: mg.Tensor, chosen: Mapping[str, mg.Tensor], out: Path | None, form: str, as_json: bool) -> None:
    derivations = {name: mg.explain(L, tensor) for name, tensor in chosen.items()}
    if as_json:
        gradients = {name: {"value": np.asarray(d.value).tolist()} | _forms(d) for name, d in derivations.items()}
        say_json({"loss": L.item(), "gradients": gradients})
    else:
        opening = [f"{L.name} = {L:.6g}"] if form == "text" else []
        say("\n\n".join([*opening, *(_forms(d)[form] for d in derivations.values())]))
    if out:
        if out.suffix.lower() == ".html":
            mg.explore(L, out)
        else:
            mg.draw(L, out, wrt=next(iter(chosen.values())) if len(chosen) == 1 else None)
        tell(f"Wrote {out}.")


def _forms(derivation: Any) -> dict[str, str]:
    return {"text": str(derivation), "latex": derivation.latex, "code": derivation.code}

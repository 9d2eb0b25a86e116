"""What the page asks of Python. A request holds all of a student's work, so a worker can be replaced at any time."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.core import Value, ancestors, plain
from minigrad.show.pictures import picture
from minigrad.show.stepper import LIMIT, Steps

from .mistakes import Mistake, NothingToDraw, located
from .new_numbers import is_usually_pinned, new_numbers
from .program import Program
from .surroundings import Output
from .survey import Result, Survey

HUGE = 1e30  # a weight of this size has diverged, and is about to overflow


@dataclass
class Request:
    code: str
    language: str = "python"
    values: dict[str, Value] = field(default_factory=dict)  # those that differ from the program's, by name
    learns: dict[str, bool] = field(default_factory=dict)  # likewise
    pins: dict[str, bool] = field(default_factory=dict)  # likewise; New numbers leaves a pinned value alone
    starts: dict[str, str] = field(default_factory=dict)  # a mark of what the program gave when each value was set
    lr: float = 0.1
    view: str | None = "graph"
    direction: str | None = None
    shape: str | None = None  # of the picture that the page has, which need not be laid out again
    chosen: str | None = None  # the value to derive the gradient of,
    cell: list[int] | None = None  # or one entry of it
    tab: str = "derivation"

    # What to do
    train: int = 0  # steps
    quick: bool = False  # give the layers view, but none of the steps behind it
    hurried: bool = False  # leave out the derivation, which takes longer than the picture
    shuffle: bool = False
    save: bool = False
    guess: tuple[int, float] | None = None  # a frame of practice, and what was typed there


def lay_out_with(viz: Callable[[str], str]) -> None:
    """A browser has no Graphviz to start, so Viz.js turns DOT into SVG there."""

    def run_graphviz(source: str, engine: str, format: str) -> bytes:
        if format != "svg":
            raise ValueError(f"the playground draws SVG, but no {format.upper()}")
        return viz(source).encode()

    picture._run_graphviz = run_graphviz


def _without_limit(text: str) -> str:
    """A picture that is cut advises limit=, which cannot be set here."""
    return re.sub(r" Raise limit= to see more\.|; raise limit= to see more|, and limit=\d+", "", text)


_surveys: dict[tuple[str, str], Survey] = {}  # of the latest program alone


def answer(text: str) -> str:
    """JSON in, and JSON out."""
    output = Output()
    try:
        with located(), np.errstate(all="ignore"):
            reply = _reply(Request(**json.loads(text)), output)
    except Mistake as mistake:
        kind = "notice" if isinstance(mistake, NothingToDraw) else "error"
        reply = {kind: {"message": str(mistake), **vars(mistake)}}
    written = json.dumps({"printed": output.text()} | reply, default=lambda array: array.tolist())
    if "NaN" in written or "Infinity" in written:  # JavaScript reads neither
        return json.dumps(json.loads(written, parse_constant=lambda _: None))
    return written


def _reply(request: Request, output: Output) -> dict[str, Any]:
    key = request.code, request.language
    if key not in _surveys or request.tab == "mistake":
        _surveys.clear()
        if request.tab == "mistake":
            from .homework import find_mistake  # the checks are loaded late, so that the first picture comes sooner

            return {"homework": find_mistake(Program(*key), output)}
        _surveys[key] = Survey(Program(*key), output)
    return Work(request, _surveys[key], output).reply()


class Work:
    def __init__(self, request: Request, survey: Survey, output: Output) -> None:
        self.request, self.survey, self.output, self.given = request, survey, output, survey.given
        # A value whose name the program does not use just now is kept: the next edit may bring it back.
        self.marks = request.starts | {name: given.mark for name, given in self.given.items()}
        self.values = {n: x for n, x in request.values.items() if request.starts.get(n) in (None, self.marks.get(n))}
        for name in self.values.keys() & self.given.keys():
            if np.shape(self.values[name]) != (shape := self.given[name].start.shape):
                raise Mistake(f"The link gives {name} another shape than {shape}. Press Reset, then Run.")
        tracked = {name: given.role == "weight" for name, given in self.given.items() if given.is_tracked}
        self.learns = {name: bool(request.learns.get(name, usually)) for name, usually in tracked.items()}
        self.pins = {name: bool(request.pins.get(name, is_usually_pinned(x))) for name, x in self.given.items()}
        self.result = self._at({})

    def _at(self, values: dict[str, Value]) -> Result:
        return self.survey.at(self.values | values, self.output, drawn=not (values or self.request.train))

    def _weights(self, leaves: dict[Any, mg.Tensor]) -> dict[str, mg.Tensor]:
        """Those that learn. With these values, an `if` may have left some out."""
        places = {name: self.given[name].place for name, learns in self.learns.items() if learns}
        return {name: leaves[place] for name, place in places.items() if place in leaves}

    def reply(self) -> dict[str, Any]:
        request = self.request
        if request.shuffle:
            free = [name for name, is_pinned in self.pins.items() if not is_pinned]
            self.values |= new_numbers({name: self.values.get(name, self.given[name].start) for name in free}, self._at)
            self.result = self._at({})
        losses, diverged = self._train(request.train)
        self.L, named = self.result.named
        self.names, self.weights = named.variables, self._weights(named.leaves)
        used = set(ancestors(self.L))
        self.update = [weight for weight in self.weights.values() if weight in used]
        if request.save:
            worksheet = request.tab == "practise"
            return {"svg": self._svg(values=False, gradients=False) if worksheet else self._svg(view=request.view)}
        if request.guess:
            return {"diagnosis": self._diagnosis(*request.guess)}
        return {
            **({"layers": self._svg(view="layers")} if request.quick else self._everything()),
            "printed": self.result.printed,
            "values": self.values,
            "starts": {name: self.marks[name] for name in self.values if name in self.marks},
            "losses": losses,
            "diverged": diverged,
            "trained": self.result.trained_name,
            "trainsItself": bool(self._updated()),
            "plots": [plot() for plot in self.result.execution.plots] if request.tab == "train" else [],
        }

    def _svg(self, **options: Any) -> str:
        drawn = mg.draw(self.L, names=self.names, weights=self.update, limit=LIMIT, **options)
        return _without_limit(str(drawn.pipe(format="svg", encoding="utf-8")))

    def _everything(self) -> dict[str, Any]:
        steps = self._steps()
        steps.story.scene.notices[:] = map(_without_limit, steps.story.scene.notices)
        data = steps.data(panels=False, last_layers=self.request.tab in ("steps", "practise"))
        for key in ("svg", "after") if data["layers"] else ():
            data["layers"][key] = _without_limit(data["layers"][key])
        derives = self.request.tab == "derivation" and not self.request.hurried
        return {
            "picture": data,
            "svg": None if data["shape"] == self.request.shape else steps.svg(),
            "controls": self._controls(steps),
            "derivation": self._derivation(steps) if derives else None,
        }

    def _steps(self) -> Steps:
        lr, direction = self.request.lr, self.request.direction
        return Steps(self.L, self.names, lr, self.update, direction=direction, limit=LIMIT, rate_set_by="under Train")

    def _controls(self, steps: Steps) -> list[dict[str, Any]]:
        names = {id: steps.chain.name(t) for id, t in steps.tensors.items() if not t.op and t in steps.chain.names}
        return [
            {
                "name": name,
                "start": given.start,
                "labels": given.labels,
                "learns": self.learns.get(name),
                "unknown": given.role == "unknown" and given.is_tracked and name not in self.request.learns,
                "pinned": self.pins[name],
                "boxes": [id for id in names if names[id] == name],
            }
            for name, given in self.given.items()
        ]

    def _derivation(self, steps: Steps) -> dict[str, Any]:
        """Of the chosen value, or else of the first weight."""
        chain, request = steps.chain, self.request
        tensors = {chain.name(t): t for t in chain.variables if t in chain.grads}
        name = next(name for name in (request.chosen, *self.weights, *tensors) if name in tensors)
        cell = tuple(request.cell or ()) if name == request.chosen else ()
        explanation = mg.explain(self.L, tensors[name], cell or None, names=self.names)
        pages = re.findall(r"\\begin{align\*}.*?\\end{align\*}", explanation._repr_latex_(), re.DOTALL)
        boxes = [id for id, tensor in steps.tensors.items() if tensor is tensors[name]]
        return {"names": list(tensors), "name": name, "boxes": boxes, "pages": pages}

    def _train(self, steps: int) -> tuple[list[float], bool]:
        """The loss now and after each step, and whether it diverged. The values stay at the last that worked."""
        losses = [self.result.trained.item()]
        for _ in range(steps):
            moved = self._updated() or self._descended()
            if not (all(np.all(abs(w) < HUGE) for w in moved.values()) and self._try(moved)):
                return losses, True
            losses.append(self.result.trained.item())
        return losses, False

    def _updated(self) -> dict[str, Value]:
        """Where a program that trains itself has left its weights. Its next step is to run again from there."""
        leaves = {name: self.result.execution.leaves.get(given.place) for name, given in self.given.items()}
        return {name: np.array(plain(t)) for name, t in leaves.items() if t in self.result.updated}

    def _descended(self) -> dict[str, Value]:
        loss, weights = self.result.trained, self._weights(self.result.execution.leaves)
        if not weights:
            raise Mistake("Nothing can learn. Tick “learns” beside a weight.")
        grads = loss.gradients(np.ones_like(loss.data))
        return {name: plain(w) - self.request.lr * grads[w] for name, w in weights.items() if w in grads}

    def _try(self, moved: dict[str, Value]) -> bool:
        """Take these values, if they give a loss that is a number. If they do not, the step was too long."""
        try:
            result = self._at(moved)
        except Mistake:
            return False
        if works := math.isfinite(result.trained.item()):
            self.values, self.result = self.values | moved, result
        return works

    def _diagnosis(self, frame: int, typed: float) -> str | None:
        from minigrad.check.comparison import diagnose_entry

        if not (question := self._steps().story.frames[frame].question) or not question.is_gradient:
            return None
        return diagnose_entry(self.L, question.tensor, question.index, typed, self.names)

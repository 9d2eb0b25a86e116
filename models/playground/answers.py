"""What the page asks of Python. A request holds all of a student's work, so a worker can be replaced at any time."""

import json
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.check.comparison import diagnose_entry
from minigrad.core import Constant, Value, ancestors
from minigrad.show.pictures import picture
from minigrad.show.stepper import Steps

from .program import Mistake, Output, Place, Program, Run, located

MOST_NUMBERS = 20_000  # in all inputs and weights, since the address holds them
HUGE = 1e30  # a weight of this size has diverged, and is about to overflow


@dataclass
class Request:
    code: str
    language: str = "python"
    values: dict[str, Value] = field(default_factory=dict)  # those that differ from the program's, by name
    learns: dict[str, bool] = field(default_factory=dict)  # likewise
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
    shuffle: bool = False
    save: bool = False
    guess: tuple[int, float] | None = None  # a frame of practice, and what was typed there


@dataclass
class Given:
    """An input or a weight, as the program gives it."""

    place: Place
    start: Value
    labels: Mapping[int, Any] | None = None
    learns: bool | None = None  # None: it has no gradient


def lay_out_with(viz: Callable[[str], str]) -> None:
    """A browser has no Graphviz to start, so Viz.js turns DOT into SVG there."""

    def run_graphviz(source: str, engine: str, format: str) -> bytes:
        if format != "svg":
            raise ValueError(f"the playground draws SVG, but no {format.upper()}")
        return viz(source).encode()

    picture._run_graphviz = run_graphviz


def answer(text: str) -> str:
    """JSON in, and JSON out."""
    output = Output()
    try:
        with located(), np.errstate(all="ignore"):
            reply = Work(Request(**json.loads(text)), output).reply()
    except Mistake as mistake:
        reply = {"error": {"message": str(mistake), "line": mistake.line, "column": mistake.column}}
    written = json.dumps(reply | {"printed": output.getvalue()}, default=lambda array: array.tolist())
    if "NaN" in written or "Infinity" in written:  # JavaScript reads neither
        return json.dumps(json.loads(written, parse_constant=lambda _: None))
    return written


class Work:
    def __init__(self, request: Request, output: Output) -> None:
        self.request, self.output = request, output
        self.program, self.given = _surveyed(request.code, request.language, output)
        self.values = {name: value for name, value in request.values.items() if name in self.given}
        for name, value in self.values.items():
            if np.shape(value) != (shape := np.shape(self.given[name].start)):
                raise Mistake(f"The link gives {name} another shape than {shape}. Press Reset, then Run.")
        tracked = {name: given.learns for name, given in self.given.items() if given.learns is not None}
        self.learns = {name: bool(request.learns.get(name, usually)) for name, usually in tracked.items()}
        self.run = self._run(self.values, named=not (request.train or request.shuffle))

    def _run(self, values: Mapping[str, Value], *, named: bool) -> Run:
        places = {self.given[name].place: value for name, value in values.items()}
        return self.program.run(places, self.output, named=named)

    def _weights(self) -> dict[str, mg.Tensor]:
        """Those that learn. With these values, an `if` may have left some out."""
        places = {name: self.given[name].place for name, learns in self.learns.items() if learns}
        return {name: self.run.made[place] for name, place in places.items() if place in self.run.made}

    def reply(self) -> dict[str, Any]:
        request = self.request
        if request.save:
            worksheet = request.tab == "practise"
            return {"svg": self._svg(values=False, gradients=False) if worksheet else self._svg(view=request.view)}
        if request.guess:
            return {"diagnosis": self._diagnosis(*request.guess)}
        if request.shuffle:
            self._shuffle()
        losses, diverged = self._train(request.train)
        if request.train or request.shuffle:
            self.run = self._run(self.values, named=True)
        return {
            **({"layers": self._svg(view="layers")} if request.quick else self._everything()),
            "values": self.values,
            "losses": losses,
            "diverged": diverged,
            "trained": "L" if self.run.trained is self.run.L else "training_loss",
            "plots": [plot() for plot in self.run.plots] if request.tab == "train" else [],
        }

    def _svg(self, **options: Any) -> str:
        return str(mg.draw(self.run.L, names=self.run.variables, **options).pipe(format="svg", encoding="utf-8"))

    def _everything(self) -> dict[str, Any]:
        steps = self._steps()
        data = steps.data(panels=False)
        return {
            "picture": data,
            "svg": None if data["shape"] == self.request.shape else steps.svg(),
            "controls": self._controls(steps),
            "derivation": self._derivation(steps) if self.request.tab == "derivation" else None,
        }

    def _steps(self) -> Steps:
        request, used = self.request, set(ancestors(self.run.L))
        update = [weight for weight in self._weights().values() if weight in used]
        return Steps(self.run.L, names=self.run.variables, lr=request.lr, update=update, direction=request.direction)

    def _controls(self, steps: Steps) -> list[dict[str, Any]]:
        chain = steps.chain
        return [
            {
                "name": name,
                "start": given.start,
                "labels": given.labels,
                "learns": self.learns.get(name),
                "boxes": [id for id, tensor in steps.tensors.items() if not tensor.op and chain.name(tensor) == name],
            }
            for name, given in self.given.items()
        ]

    def _derivation(self, steps: Steps) -> dict[str, Any]:
        """Of the chosen value, or else of the first weight."""
        chain, request = steps.chain, self.request
        tensors = {chain.name(t): t for t in chain.stops if t in chain.grads}
        name = next(name for name in (request.chosen, *self._weights(), *tensors) if name in tensors)
        cell = tuple(request.cell or ()) if name == request.chosen else ()
        latex = mg.explain(self.run.L, tensors[name], cell or None, names=self.run.variables)._repr_latex_()
        pages = re.findall(r"\\begin{align\*}.*?\\end{align\*}", latex, re.DOTALL)
        boxes = [id for id, tensor in steps.tensors.items() if tensor is tensors[name]]
        return {"names": list(tensors), "name": name, "boxes": boxes, "pages": pages}

    def _train(self, steps: int) -> tuple[list[float], bool]:
        """The loss now and after each step, and whether it diverged. The values stay at the last that worked."""
        losses = [self.run.trained.item()]
        if steps and not self._weights():
            raise Mistake("Nothing can learn. Tick “learns” beside a weight.")
        for _ in range(steps):
            grads = self.run.trained.gradients(np.ones_like(self.run.trained.data))
            moved = {name: w.data - self.request.lr * grads[w] for name, w in self._weights().items() if w in grads}
            if not (all(np.all(abs(w) < HUGE) for w in moved.values()) and self._try(self.values | moved)):
                return losses, True
            losses.append(self.run.trained.item())
        return losses, False

    def _try(self, values: dict[str, Value]) -> bool:
        """Take these values, if they give a loss that is a number."""
        run = self._run(values, named=False)
        if works := math.isfinite(run.trained.item()):
            self.values, self.run = values, run
        return works

    def _shuffle(self) -> None:
        """New weights and inputs, short enough to work by hand. Labels of 0 or 1 and tables of data stay."""
        rng, now = np.random.default_rng(), {name: given.start for name, given in self.given.items()} | self.values
        fresh = [name for name, x in now.items() if self.learns.get(name) or (not np.ndim(x) and x not in (0, 1))]
        for attempt in range(20):
            # A logarithm or a root may refuse negative numbers, so later attempts keep the signs.
            signs = {n: rng.choice([-1, 1], np.shape(now[n])) if attempt < 10 else np.sign(now[n]) for n in fresh}
            with suppress(Mistake):
                if self._try(self.values | {n: s * rng.integers(2, 10, np.shape(s)) / 10 for n, s in signs.items()}):
                    return
        raise Mistake("No new numbers were found that give this program a finite loss. Type some under Values.")

    def _diagnosis(self, frame: int, typed: float) -> str | None:
        if not (asked := self._steps().asked(frame)):
            return None
        tensor, index, is_whole_gradient = asked
        return diagnose_entry(self.run.L, tensor, index, typed, self.run.variables) if is_whole_gradient else None


_survey: dict[tuple[str, str], tuple[Program, dict[str, Given]]] = {}


def _surveyed(code: str, language: str, output: Output) -> tuple[Program, dict[str, Given]]:
    """The program, and what it gives when it is left alone."""
    if (code, language) not in _survey:
        program = Program(code, language)
        _survey[code, language] = program, _given(program, program.run({}, output))
    return _survey[code, language]


def _given(program: Program, run: Run) -> dict[str, Given]:
    steps = Steps(run.L, names=run.variables)
    used, weights = set(ancestors(run.L)), set(steps.update)
    given = {
        steps.chain.name(t): Given(place, t.data.copy(), t.labels, t in weights if t.requires_grad else None)
        for place, t in run.made.items()
        if t in used
    }
    constants = [node.data for node in used if isinstance(node, Constant) and node.dtype.kind == "f"]
    for name in program.plain_variables:
        x = run.variables.get(name)
        if isinstance(x, int | float | np.ndarray) and any(np.array_equal(x, constant) for constant in constants):
            given.setdefault(name, Given(name, np.array(x, float)))
    if (count := sum(np.size(each.start) for each in given.values())) > MOST_NUMBERS:
        raise Mistake(f"The inputs and weights are {count:,} numbers, and the playground holds {MOST_NUMBERS:,}.")
    return given

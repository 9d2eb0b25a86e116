"""Reads a recorded piece of homework: which value is the loss, and which variable is the gradient of what."""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

import numpy as np

from ..capture import Assignment, Recording
from ..capture.variables import Keys
from ..core import Tensor, ancestors
from ..functions import ops
from ..graph import by_birth, key_parts, op_name, reached
from ..nested import leaves

LOSS = re.compile(r"(?i:.*(loss|cost|nll|objective).*)|[LJE]")
GRADIENT = re.compile(
    r"(?:d(?:[LJEC]_?|[ljec]_|loss_?|cost_?)d_?|(?:grad(?:ient)?|nabla|d|g(?=[A-Z_]|[wb]\d*$))_?)(\w+)"  # dL_dW, dW, gW
    r"|(\w+?)_?(?:[gG]rad(?:ient)?s?|bar)"  # W_grad
)
GRADIENTS = re.compile(r"(?i:.*(grad|deriv|nabla).*)")  # a dict of them, or the only one
Label = tuple[str, tuple[object, ...]]  # hs[3] is ("hs", (3,)), and params["W"] is ("W", ())


@dataclass(eq=False)
class Step:
    """One run of one assignment in the backward pass."""

    made: Assignment
    tensor: Tensor
    nodes: list[Tensor]  # what it computed, oldest first
    reads: list["Step"]
    variables: dict[str, Tensor]  # what it could have read
    before: "Step | None"  # the same variable's last value
    readers: list["Step"] = field(default_factory=list)
    named_after: list[Tensor] = field(default_factory=list)  # the values that it may be the gradient of, newest first
    is_result: bool = False  # a gradient that is handed in, as against one that is only used on the way

    @property
    def place(self) -> tuple[str, int]:
        return self.made.file, self.made.line

    def upstream(self, stop: Container["Step"] = ()) -> set["Step"]:
        """This step and those that it was computed from, short of those in `stop`."""
        return reached([self], lambda step: step.reads, lambda step: step not in stop)


class Homework:
    """The loss and the gradient of each input are found by their names, unless they are given."""

    def __init__(self, recording: Recording, loss: Tensor | None = None, gradients: dict[Tensor, Tensor] | None = None):
        self.assignments = _at_call_sites(recording.assignments)
        self.top = min((a.call for a in self.assignments if a.kind == "assigned"), default=0)  # past a lambda
        self.loss = _loss(recording, self.top) if loss is None else loss
        self.forward = set(ancestors(self.loss))
        self.assignments = list(map(self._unclipped, self.assignments))
        self.values: dict[Label, dict[Tensor, int]] = defaultdict(dict)  # and the call in which each had that name
        self.steps = self._steps()
        self.updates = {step.tensor.inputs[0]: step for step in self.steps if self._is_update(step)}
        self.unpaired: dict[str, None] = {}  # the names, in order
        self._pair()
        if gradients is not None:
            holding = {step.tensor: step for step in self.steps}
            for step in self.steps:
                step.is_result = False
            for x, step in ((x, holding[gradient]) for x, gradient in gradients.items() if gradient in holding):
                step.named_after, step.is_result = [x], True
        last = {a.keys: a for a in self.assignments if a.kind != "argument" and self._is_kept(a)}
        given = [x for step in self.steps if step.is_result for x in step.named_after]
        blanks = ((a, x) for a in last.values() if a.tensor is None for x in self.named_after(a)[:1])
        self.blanks = {x: a for a, x in blanks if x not in set(given)}

    def _unclipped(self, a: Assignment) -> Assignment:
        """Clipping a gradient, by its entries or by its norm, is a step of training and no part of the derivative."""
        if (x := a.tensor) is None or x in self.forward:
            return a
        if x.op is ops.clip:
            return a._replace(tensor=x.inputs[0])
        whole, scales = x, set[Tensor]()
        while x.op in (ops.multiply, ops.divide) and x.size > 1 and min(y.size for y in x.inputs) == 1:
            scale, x = sorted(x.inputs, key=lambda y: y.size)
            scales |= _behind(scale, self.forward)
            if x in scales and any(op_name(y) in ("sqrt", "norm") for y in scales):
                return a if self._is_gradient(whole) else a._replace(tensor=x)  # a distance's gradient looks alike
        return a

    def _is_gradient(self, mine: Tensor) -> bool:
        rights = self.loss.gradients(np.ones_like(self.loss.data), [x for x in self.forward if x.shape == mine.shape])
        return any(np.shape(right) == mine.shape and np.allclose(right, mine.data) for right in rights.values())

    def _steps(self) -> list[Step]:
        steps, done, named = list[Step](), set(self.forward), set[Tensor]()
        holders, latest = defaultdict[Tensor, list[Step]](list), dict[tuple[Keys, int], Step]()
        variables = defaultdict[int, dict[str, Tensor]](dict)
        for a in self.assignments:
            if (x := a.tensor) is None:
                continue
            if x.dtype.kind == "i" and x.op is None and not (a.kind != "argument" and self.named_after(a)):
                variables[a.call][a.name] = x
                continue  # a whole number is a step only if it is a gradient, as in dW = 0
            is_gradient = a.kind != "argument" and x in named and self.named_after(a)  # as in dy = p
            if x in self.forward and not is_gradient:
                self.values[label(a)].setdefault(x, a.call)
            is_copy = a.kind == "assigned" or (a.kind == "returned" and a.call > self.top and self.loss in named)
            if x not in self.forward or (is_copy and x in named):
                nodes = by_birth(_behind(x, done))
                done.update(nodes)
                inputs = dict.fromkeys(y for node in nodes for y in _inputs(node)) if nodes else [x]
                words = set(re.findall(r"\w+", a.source))
                reads = [_typed(holders[y], words, a.call) for y in inputs if holders[y]]
                if not nodes and holders[x] and holders[x][-1].made.kind == "returned" and a.kind == "assigned":
                    reads = holders[x][-1:]  # what a helper gave, even if that is its own argument
                numbers = [s for (keys, call), s in latest.items() if call == a.call and keys[0] in words]
                reads += [s for s in numbers if s.tensor.dtype.kind == "i" and s.tensor.op is None]
                step = Step(a, x, nodes, reads, dict(variables[a.call]), latest.get((a.keys, a.call)))
                for read in reads:
                    read.readers.append(step)
                steps.append(step)
                holders[x].append(step)
                latest[a.keys, a.call] = step
            named.add(x)
            variables[a.call][a.name] = x
        return steps

    def named_after(self, a: Assignment) -> list[Tensor]:
        """The values in the forward pass whose gradient this variable's name says that it is."""
        (word, index), outer = label(a), [key for key in a.keys if isinstance(key, str)][:-1]
        names = [word] if any(GRADIENTS.fullmatch(key) for key in outer) else []
        names += [match[1] or match[2]] if (match := GRADIENT.fullmatch(word)) else []
        names += [word[1:]] if word[:1] == "d" else outer[-1:] if word == "grad" else []  # dd is of d, and W.grad of W
        for spelling in (str, lambda name: name.removesuffix("s"), lambda name: name.lower().replace("_", "")):
            wanted = set(map(spelling, names))
            alike = {key: xs for key, xs in self.values.items() if spelling(key[0]) in wanted} if names else {}
            alike = {key: xs for key, xs in alike.items() if key[1] == index} or alike
            if found := {x: call for xs in alike.values() for x, call in xs.items()}:
                here = [x for x, call in found.items() if call == a.call]
                return sorted(here or found, key=lambda x: -x.born)
        return []

    def _is_kept(self, a: Assignment) -> bool:
        """Whether it is a variable of the function itself, or of an object, and so not a helper's own."""
        return a.call <= self.top or a.keys[0] == "self"

    def _is_update(self, step: Step) -> bool:
        x = step.tensor
        moved = x.op in (ops.add, ops.subtract) and x.inputs[0] in self.forward and x.inputs[0].op is None
        return moved and (step.made.kind == "returned" or x.inputs[0] in self.values.get(label(step.made), {}))

    def _pair(self) -> None:
        replaced = {step.before: step for step in self.steps}
        returned = {a.tensor for a in self.assignments if a.kind == "returned" and a.call <= self.top}
        for step in self.steps:
            is_unfinished = step in replaced and set(step.readers) <= {replaced[step]}
            if step.made.kind != "argument" and not is_unfinished:
                step.named_after = self.named_after(step.made)
        for step in self.steps:
            if step.tensor in returned and step not in replaced and self._is_nameless_gradient(step):
                step.named_after = self._only_input_like(step)
        paired = [step for step in self.steps if step.named_after]
        used = reached((read for step in paired for read in step.reads), lambda step: step.reads)
        last = {step.tensor: step for step in paired}
        for step in paired:
            kept = self._is_kept(step.made) and step not in replaced and step not in used
            step.is_result = kept or (step.tensor in returned and last[step.tensor] is step)
        checked = {step.tensor for step in paired}
        for step in self.steps:
            a = step.made
            if step in used or step.tensor in checked or step in replaced or a.kind == "argument":
                continue
            if _looks_like_gradient(a) and (step.tensor in returned or not step.before):
                self.unpaired[a.name] = None
            elif step.tensor in returned and step.nodes and self._builds_on_gradient(step):
                self.unpaired[f"the result on line {a.line}"] = None
        for x, update in self.updates.items():  # as in W -= rate * X.T @ dz
            if not any(x in set(step.named_after) for step in paired):
                self.unpaired[f"the update on line {update.made.line}"] = None

    def _builds_on_gradient(self, step: Step) -> bool:
        earlier = step.upstream()
        return earlier.isdisjoint(self.updates.values()) and any(_looks_like_gradient(s.made) for s in earlier)

    def _is_nameless_gradient(self, step: Step) -> bool:
        """As in `return loss, grad` and `return loss, X.T @ dz`."""
        if step.named_after or step.made.kind == "argument" or step.tensor in self.forward:
            return False
        if GRADIENTS.fullmatch(label(step.made)[0]):
            return True
        is_like_a_value = any(x.op and x.shape == step.tensor.shape for x in self.forward)
        is_computed_there = step.made.kind == "returned" and bool(step.nodes)
        return is_computed_there and not is_like_a_value and self._builds_on_gradient(step)

    def _only_input_like(self, step: Step) -> list[Tensor]:
        """The one input of its shape that has no gradient yet, if there is just one."""
        inputs = {a.tensor for a in self.assignments if a.kind == "argument"} & self.forward
        inputs -= {x for other in self.steps for x in other.named_after}
        alike = [x for x in inputs if x is not None and x.op is None and x.shape == step.tensor.shape]
        return alike if len(alike) == 1 else []


def _typed(holders: list[Step], words: set[str], call: int) -> Step:
    """Of the variables that hold one value, the newest that a line with these words spells."""
    here = [step for step in holders if step.made.call == call and step.made.keys[0] in words]
    in_full = [step for step in here if all(key in words for key in step.made.keys if isinstance(key, str))]
    return (in_full or here or holders)[-1]


def _looks_like_gradient(a: Assignment) -> bool:
    return bool(GRADIENT.fullmatch(label(a)[0]) or GRADIENTS.fullmatch(a.name))


def label(a: Assignment) -> Label:
    at = max(i for i, key in enumerate(a.keys) if isinstance(key, str))
    return str(a.keys[at]), tuple(a.keys[at + 1 :])


def _at_call_sites(assignments: list[Assignment]) -> list[Assignment]:
    """A helper's argument is the work of the line that calls it, which is the next to assign in the caller."""
    found: list[Assignment] = []
    for a in reversed(assignments):
        callers = (later for later in reversed(found) if later.call < a.call)
        site = next(callers, a) if a.kind == "argument" and a.call else a
        found.append(a._replace(file=site.file, line=site.line, source=site.source))
    return found[::-1]


def _loss(recording: Recording, top: int) -> Tensor:
    """The number that is returned, or else the one that is called loss, cost, L or J."""
    numbers = [(a, x) for a in recording.assignments if (x := a.tensor) is not None and x.op and x.size == 1]
    gradients = {x for a, x in numbers if _looks_like_gradient(a)}
    called = [x for a, x in numbers if LOSS.fullmatch(label(a)[0]) and x not in gradients]
    returned = [x for a, x in numbers if a.kind == "returned" and a.call <= top and x not in gradients]
    items = [x for x in leaves(recording.result) if isinstance(x, Tensor) and x.op and x.size == 1]  # loss.item() too
    if found := [x for x in returned if x in set(called)] or returned[:1] + called[::-1] + items:
        return found[0]
    raise ValueError("check_homework found no loss. Let the function return it, or keep it in a variable called loss")


def _inputs(node: Tensor) -> list[Tensor]:
    """With the mask in x[x > 0]."""
    masks = (getattr(part, "node", None) for part in key_parts(node))
    return [*node.inputs, *(mask for mask in masks if mask is not None)]


def _behind(x: Tensor, known: Container[Tensor]) -> set[Tensor]:
    """x and what it was computed from, short of the nodes that are known."""
    return set() if x in known else reached([x], _inputs, lambda node: node not in known)

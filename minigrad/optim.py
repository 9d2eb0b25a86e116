"""Ways to go downhill. Each optimiser's `update` is its equations, with PyTorch's arithmetic and defaults."""

import copy
import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .core import Tensor, Value, describe, plain
from .spellings import OURS, add_hints, check_keywords

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "Rprop", "clip_grad_norm"]

BLOCK = 32_768  # entries updated at a time, so that an equation's temporaries stay in the processor's cache
LIMITS = {"lr": math.inf, "weight_decay": math.inf, "momentum": math.inf, "alpha": 1, "beta1": 1, "beta2": 1}


def _parameters(params: Iterable[Tensor]) -> list[Tensor]:
    params = list(params) if isinstance(params, Iterable) and not isinstance(params, Tensor) else [params]
    for p in params:
        if isinstance(p, Mapping):
            raise TypeError("there are no parameter groups: make one optimiser for each group")
        if not isinstance(p, Tensor):
            raise TypeError(f"expected tensors, such as model.parameters(), not {type(p).__name__}")
        if p.op is not None:
            raise ValueError(
                f"{describe(p)} was computed by {p.op.name}, and only a leaf can be updated. "
                "Do the arithmetic first: Tensor(0.1 * values), not 0.1 * Tensor(values)."
            )
    return list(dict.fromkeys(params))  # a parameter listed twice still takes one step


def _check(name: str, value: Any) -> None:
    if name == "etas" and not 0 < value[0] < 1 < value[1]:
        raise ValueError(f"etas must be a factor below 1 and a factor above 1, not {value}")
    if name == "betas":
        _check("beta1", value[0])
        _check("beta2", value[1])
    if name in LIMITS and not -1e-12 < value < LIMITS[name]:  # a schedule may round to just below 0
        raise ValueError(f"{name} must be at least 0 and below {LIMITS[name]}, not {value}")


def _blocks(arrays: Sequence[Value]) -> Iterable[Sequence[Value]]:
    """Arrays of one shape, cut alike into views of about BLOCK entries."""
    rows = math.ceil(BLOCK / arrays[0][0].size)
    return ([array[start : start + rows] for array in arrays] for start in range(0, len(arrays[0]), rows))


def _average_squares(s: Value, g: Value, β: float) -> None:
    """s ← β s + (1 − β) g². In this order a huge g overflows later, and then to inf, never to NaN."""
    s *= β
    s += (1 - β) * g * g


class Optimizer:
    """What all optimisers share. A subclass names its `memory` arrays and writes `update`."""

    memory: tuple[str, ...] = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        check_keywords(cls, kwargs)
        return super().__new__(cls)

    def __init__(self, params: Iterable[Tensor], lr: float, *, weight_decay: float = 0):
        self.params = _parameters(params)
        if not self.params:
            raise ValueError("the optimiser was given no parameters")
        self.lr = lr
        self.weight_decay = weight_decay
        self._steps = [0] * len(self.params)
        self._forget()

    def _forget(self) -> None:
        self._memory = [[np.zeros(p.shape, p.dtype) for _ in self.memory] for p in self.params]

    def __setattr__(self, name: str, value: Any) -> None:
        """Check each setting, whenever it is set. One that no equation reads, as `momentum` on Adam, is an error."""
        if type(self).__init__.__module__ == __name__ or name in ("lr", "weight_decay"):  # others may be the user's
            _check(name, value)
        if name[0] != "_" and not hasattr(self, name) and type(self).__module__ == __name__:
            settings = list(inspect.signature(type(self).__init__).parameters)[1:]
            if name not in settings:
                raise AttributeError(f"{type(self).__name__} has no {name}. It has {', '.join(settings)}")
        super().__setattr__(name, value)

    def update(self, θ: Value, g: Value, t: int, *memory: Value) -> None:
        """Change θ and the memory in place, at the t-th step of this parameter."""
        raise NotImplementedError

    def decayed(self, θ: Value, g: Value) -> Value:
        """The gradient, with that of the penalty ½ λ θ² added."""
        return g + self.weight_decay * θ

    def zero_grad(self) -> None:
        for p in self.params:
            p.grad = None

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        if type(self.lr) is not float:  # a NumPy float64 would widen float32 arithmetic
            self.lr = float(self.lr)
        for i, p in enumerate(self.params):
            if (gradient := p.grad) is None:
                continue
            self._steps[i] += 1
            values = np.asarray(plain(p))
            arrays = values, gradient, *self._memory[i]
            for θ, g, *memory in _blocks(arrays) if values.size > BLOCK else [arrays]:
                self.update(θ, self.decayed(θ, g) if self.weight_decay else g, self._steps[i], *memory)
            p.data = values

    def _arrays(self) -> dict[str, Value]:
        return {
            f"{i}.{name}": a.ravel() for i, arrays in enumerate(self._memory) for name, a in zip(self.memory, arrays)
        }

    def state_dict(self, *, settings: bool = True) -> dict[str, Value]:
        """A copy of all that the optimiser remembers, and of its settings such as `lr`, for carrying on later."""
        state = {"steps": np.array(self._steps)} | {key: array.copy() for key, array in self._arrays().items()}
        for name, value in vars(self).items() if settings else ():
            numbers = value if isinstance(value, tuple | list) else [value]
            if name[0] != "_" and numbers and all(isinstance(x, int | float | np.number) for x in numbers):
                state[f"settings.{name}"] = np.array(value)
        return state

    def load_state_dict(self, state: Mapping[str, Value]) -> None:
        """Take all of the state, or none if it does not fit. A setting that it lacks stays as it is."""
        new, state = copy.copy(self), dict(state)
        for name in vars(self):
            if f"settings.{name}" in state:
                value = np.asarray(state.pop(f"settings.{name}")).tolist()
                setattr(new, name, tuple(value) if isinstance(value, list) else value)
        arrays = new._arrays()
        expected = {"steps": (len(self.params),)} | {key: array.shape for key, array in arrays.items()}
        if expected != {key: np.shape(array) for key, array in state.items()}:
            raise ValueError(f"this state is not from {type(self).__name__} on parameters like these")
        vars(self).update(vars(new), _steps=[int(t) for t in state["steps"]])
        for key, array in arrays.items():
            array[:] = state[key]


add_hints(Optimizer, OURS["Optimizer"])


class SGD(Optimizer):
    """θ ← θ − η g. With momentum, a velocity v gathers past gradients and takes g's place.

    With `nesterov`, the step already includes the next one's momentum.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        momentum: float = 0,
        *,
        weight_decay: float = 0,
        nesterov: bool = False,
    ):
        super().__init__(params, lr, weight_decay=weight_decay)
        self.momentum, self.nesterov = momentum, nesterov

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "momentum" and bool(value) != bool(self.memory):  # there is a velocity only while it is needed
            self.memory = ("v",) if value else ()
            self._forget()

    def update(self, θ: Value, g: Value, t: int, *memory: Value) -> None:
        for v in memory:
            v *= self.momentum
            v += g
            g = g + self.momentum * v if self.nesterov else v
        θ -= self.lr * g


class Adagrad(Optimizer):
    """A rate for each dimension, which falls as that dimension's squared gradients add up in s."""

    memory = ("s",)

    def __init__(self, params: Iterable[Tensor], lr: float = 0.01, *, eps: float = 1e-10, weight_decay: float = 0):
        super().__init__(params, lr, weight_decay=weight_decay)
        self.eps = eps

    def update(self, θ: Value, g: Value, t: int, *memory: Value) -> None:
        (s,) = memory
        s += g * g
        θ -= self.lr * g / (np.sqrt(s) + self.eps)


class RMSprop(Optimizer):
    """AdaGrad with a moving average in place of the sum, so that a rate can rise again."""

    memory = ("s",)

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.01,
        *,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
    ):
        super().__init__(params, lr, weight_decay=weight_decay)
        self.alpha, self.eps = alpha, eps

    def update(self, θ: Value, g: Value, t: int, *memory: Value) -> None:
        (s,) = memory
        _average_squares(s, g, self.alpha)
        θ -= self.lr * g / (np.sqrt(s) + self.eps)


class Adam(Optimizer):
    """RMSprop with momentum: moving averages m of the gradient and s of its square."""

    memory = ("m", "s")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ):
        super().__init__(params, lr, weight_decay=weight_decay)
        self.betas, self.eps = betas, eps

    def update(self, θ: Value, g: Value, t: int, *memory: Value) -> None:
        (m, s), (β1, β2) = memory, self.betas
        m += (1 - β1) * (g - m)
        _average_squares(s, g, β2)
        # Both averages start at 0, so early on they are too small by the factors 1 − βᵗ.
        root = math.sqrt(1 - β2**t)
        θ -= self.lr * root / (1 - β1**t) * m / (np.sqrt(s) + self.eps * root)


class AdamW(Adam):
    """Adam whose weight decay shrinks θ directly, out of reach of the adaptive rates."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.001,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ):
        super().__init__(params, lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def decayed(self, θ: Value, g: Value) -> Value:
        θ *= 1 - self.lr * self.weight_decay
        return g


class Rprop(Optimizer):
    """Only the gradient's sign counts. A step Δ starts at lr, grows while the sign holds and shrinks when it flips."""

    memory = ("step", "previous")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.01,
        *,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        weight_decay: float = 0,
    ):
        super().__init__(params, lr, weight_decay=weight_decay)
        self.etas, self.step_sizes = etas, step_sizes

    def update(self, θ: Value, g: Value, t: int, *memory: Value) -> None:
        (Δ, previous), (shrink, grow) = memory, self.etas
        if t == 1:
            Δ[...] = self.lr
        agreement = np.sign(g) * previous
        Δ[...] = np.clip(Δ * np.select([agreement > 0, agreement < 0], [grow, shrink], 1), *self.step_sizes)
        previous[...] = np.where(agreement < 0, 0, np.sign(g))  # after a flip, sit one step out
        θ -= Δ * previous


def clip_grad_norm(params: Iterable[Tensor], limit: float) -> float:
    """Scale all gradients together so that their joint length is at most `limit`. Returns the length before."""
    if not limit > 0:
        raise ValueError(f"the limit on the gradient's norm must be above 0, not {limit}")
    params = [p for p in _parameters(params) if p.grad is not None]
    norm = math.hypot(*(_length(p.grad) for p in params))
    if limit < norm < math.inf:
        for p in params:
            p.grad *= limit / (norm + 1e-6)
    return norm


def _length(g: Value) -> float:
    with np.errstate(over="ignore"):
        length = math.sqrt(np.vdot(g, g))
    # The squares of an exploding gradient overflow long before its length does.
    return length if length < math.inf else float(np.hypot.reduce(g.reshape(-1), dtype=np.float64))

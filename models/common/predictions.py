"""What a language model answers, and how it picks a token from a distribution."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import minigrad as mg

from ..text import UNKNOWN
from .model_file import Array


class Prediction(NamedTuple):
    token: str
    probability: float


@dataclass(frozen=True)
class Score:
    """A text's tokens and the end marker, each with its probability given those before it."""

    tokens: list[str]
    probabilities: list[float]
    log_probability: float  # of the whole sequence; still exact when `probability` has underflowed to 0

    @property
    def probability(self) -> float:
        return exp(self.log_probability)

    @property
    def loss(self) -> float:
        return -self.log_probability / len(self.tokens)

    @property
    def perplexity(self) -> float:
        return exp(self.loss)


def exp(x: float) -> float:
    """Infinity where `math.exp` would raise, as it would for a diverged model's perplexity."""
    with np.errstate(over="ignore"):
        return float(np.exp(x))


def distribution(logits: Array) -> Array:
    """The softmax in float64, so that it sums to 1 closely and small probabilities survive."""
    return np.asarray(mg.softmax(logits.astype(np.float64)))


def likeliest(probabilities: Array, top: int | None) -> Array:
    return np.argsort(-probabilities, kind="stable")[:top]


def sample(probabilities: Array, temperature: float, top: int | None, rng: np.random.Generator) -> int:
    """Draw an id with chances p^(1/temperature), among the `top` likeliest. <unk> is no text, so never that."""
    p = np.array(probabilities, dtype=np.float64)
    p[UNKNOWN] = 0
    if temperature == 0 or not p.any():  # if only <unk> could follow, this is id 0, which ends the text
        return int(p.argmax())
    if top is not None:
        p[likeliest(p, None)[top:]] = 0
    p = (p / p.max()) ** (1 / temperature)
    return int(rng.choice(len(p), p=p / p.sum()))

"""The lectures' claims as experiments, one a file.

Each lesson has `experiment(seed)`, which measures; `claims(result)`, which judges; and `show(result, out)`, which
prints and draws. A lesson imports only what is public, so a copy of its file runs anywhere.
"""

from .presenting import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, Result, conclude, diagram, say, slide, table

NAMES: tuple[str, ...] = ("neuron", "order", "softmax", "learning-rate", "optimisers", "xor")
NAMES += ("features", "embeddings", "pooling", "bptt")

__all__ = ["BLUE", "GREEN", "GREY", "NAMES", "ORANGE", "PURPLE", "SKY"]
__all__ += ["Result", "conclude", "diagram", "say", "slide", "table"]

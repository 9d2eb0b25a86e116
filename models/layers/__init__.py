"""What the neural models are built from: their first weights, the product W x + b, and the gated cells."""

from .products import linear as linear

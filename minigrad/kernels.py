"""The forward functions that `explain(...).code` copies into its programs."""

from .core.rules import _scatter_add, _sigmoid  # noqa: F401
from .functions.losses import _cross_entropy, _one_hot, reduce_losses  # noqa: F401
from .functions.probabilities import _log_softmax, _logsumexp, _softmax  # noqa: F401

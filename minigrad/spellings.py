"""What PyTorch and micrograd spell in another way. Their spelling gets an error that gives ours."""

import inspect
from collections.abc import Iterable
from typing import Any

from .core.dispatch import HINTS

# Where it is looked up: {their spellings: ours}
SPELLINGS = {
    "Tensor": {
        "view": "t.reshape(...)",
        "view_as reshape_as": "t.reshape(other.shape)",
        "unsqueeze": "t.expand_dims(axis), or t[:, None]",
        "permute": "t.transpose(...), with all the axes",
        "t": "t.T",
        "expand expand_as": "t.broadcast_to(shape)",
        "repeat_interleave": "t.repeat(count, axis=...)",
        "masked_fill masked_fill_": "mg.where(mask, value, t)",
        "gather": "mg.take_along_axis(t, indices, axis)",
        "chunk": "mg.split(t, number_of_parts, axis)",
        "split": "mg.split(t, number_of_parts, axis), which takes their number and not their size",
        "unbind": "list(mg.moveaxis(t, axis, 0))",
        "sort": "mg.sort(t), which gives a new tensor, and np.argsort(t) for the indices",
        "values": "x.max(axis), which gives the values themselves; t.operands are the arrays that went into t's op",
        "indices": "x.argmax(axis), since x.max(axis) gives the values alone",
        "clamp": "t.clip(min, max)",
        "pow": "t ** exponent",
        "mm bmm matmul": "a @ b",
        "norm": "mg.linalg.norm(t, axis=...)",
        "clone": "t.copy()",
        "dim": "t.ndim",
        "numel nelement": "t.size",
        "numpy": "t.data",
        "tolist": "t.data.tolist()",
        "float double to type astype": "mg.Tensor(values, dtype=...) where you make it",
        "contiguous cpu cuda device retain_grad": "nothing: it is not needed here",
        "requires_grad_": "t.requires_grad = True",
        "zero_ fill_ copy_ add_ sub_ mul_ div_": "t.data = ..., or t.data -= ...",
        "grad_fn _op": "t.op",
        "_prev": "t.inputs",
        "label": 't.name, which mg.Tensor(2.0, name="a") and t.named("a") set',
    },
    "minigrad": {
        "tensor as_tensor from_numpy Value": "mg.Tensor(values)",
        "zeros ones full eye arange linspace zeros_like ones_like": "NumPy's, in mg.Tensor(...) if it is to be trained",
        "rand randn randint multinomial": "np.random.default_rng(seed) and its methods",
        "manual_seed": "rng = np.random.default_rng(seed), and give each layer seed=rng",
        "cat concat": "mg.concatenate(tensors, axis)",
        "unsqueeze": "mg.expand_dims(t, axis)",
        "permute": "mg.transpose(t, axes)",
        "flatten": "t.reshape(...)",
        "gather": "mg.take_along_axis(t, indices, axis)",
        "chunk": "mg.split(t, number_of_parts, axis)",
        "clamp": "mg.clip(t, min, max)",
        "pow": "t ** exponent",
        "mm bmm": "a @ b",
        "norm": "mg.linalg.norm(t)",
        "argmax argmin argsort": "NumPy's, as in np.argmax(t)",
        "mse_loss": "mg.mse",
        "nll_loss": "mg.cross_entropy, on the logits",
        "binary_cross_entropy": "mg.binary_cross_entropy_with_logits, on the value before the sigmoid",
        "float32 float64 long": "NumPy's types, such as np.float32",
    },
    "minigrad.nn": {
        "Parameter": "mg.Tensor(values): in a module, every tracked leaf is a parameter",
        "ModuleList ModuleDict ParameterList ParameterDict": "a plain list or dict",
        "functional": "mg itself, as in mg.relu(x)",
        "CrossEntropyLoss NLLLoss": "mg.cross_entropy(logits, targets)",
        "BCELoss BCEWithLogitsLoss": "mg.binary_cross_entropy_with_logits(logits, targets)",
        "MSELoss": "mg.mse(prediction, target)",
        "Softmax LogSoftmax Flatten Identity": "a function, which Sequential takes too, such as mg.softmax",
        "RNN GRU LSTM": "a loop over the steps with RNNCell, GRUCell or LSTMCell",
        "init": "layer.weight.data = ...",
        "utils": "mg.optim.clip_grad_norm(params, limit)",
    },
    "Module": {
        "register_buffer": "self.name = mg.Tensor(values, requires_grad=False), which state_dict saves",
        "apply": "for module in model.modules(): ...",
        "to cpu cuda": "nothing: it is not needed here",
    },
    "Optimizer": {"param_groups": "optimizer.lr = ..., and one optimiser for each group"},
    "more arguments": {"transpose": "mg.swapaxes(t, axis1, axis2)", "reshape": "mg.reshape(t, (rows, columns))"},
    "keyword": {
        "dim dims": "axis=",
        "keepdim": "keepdims=",
        "unbiased": "ddof=1",
        "diagonal": "k=",
        "p": "ord=",
        "start_dim end_dim": "t.reshape(len(t), -1)",
        "ignore_index": "mask=(targets != index)",
        "label_smoothing": "targets such as 0.9 * mg.one_hot(y, n) + 0.1 / n",
        "retain_graph": "nothing: the graph stays after backward()",
        "create_graph": "mg.grad(mg.grad(f))",
        "gradient": "g=",
        "label": "name=",
        "in_features": "inputs=",
        "out_features": "outputs=",
        "num_embeddings": "count=",
        "embedding_dim": "width=",
        "device inplace foreach fused sparse": "nothing: it is not needed here",
        "maximize": "a minus sign before the loss",
    },
}
OURS = {
    where: {name: ours for names, ours in table.items() for name in names.split()} for where, table in SPELLINGS.items()
}


def hint(where: str, name: str) -> str:
    """The end of an error's message: our spelling, if the table has one."""
    return f". In its place write {OURS[where][name]}" if name in OURS[where] else ""


def check_keywords(cls: type[Any], keywords: Iterable[str]) -> None:
    """Refuse a keyword that one of our own layers or optimisers does not take, and say what it does take."""
    if keywords and cls.__module__.startswith("minigrad."):
        takes = inspect.getfullargspec(cls.__init__)
        ours = takes.args[1:] + takes.kwonlyargs
        for name in keywords:
            if name not in ours:
                advice = hint("keyword", name) or f". Its arguments are ({', '.join(ours)})"
                raise TypeError(f"{cls.__name__} does not take {name}={advice}")


HINTS.update({name: hint(where, name) for where in ("keyword", "more arguments") for name in OURS[where]})


class Missing:
    """A class's attribute that says what to write instead. `__getattr__` would slow down all the other attributes."""

    def __init__(self, name: str, message: str):
        self.name, self.message = name, message
        self.__doc__ = message  # for help()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self  # so that help() and inspect can list the class
        raise AttributeError(self.message)


class MissingSlot(Missing):
    """The same for assignment, unless the object is of a subclass that has room for any attribute."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        own = getattr(instance, "__dict__", {})
        return own[self.name] if self.name in own else super().__get__(instance, owner)

    def __set__(self, instance: object, value: Any) -> None:
        if not hasattr(instance, "__dict__"):
            raise AttributeError(self.message)
        vars(instance)[self.name] = value


def hints(cls: type, table: dict[str, str], kind: type[Missing] = Missing) -> dict[str, Any]:
    """An error for each name of the table that the class lacks, and a `__dir__` that keeps them from tab completion."""

    def listed(self: object) -> list[str]:
        return [name for name in object.__dir__(self) if not isinstance(getattr(type(self), name, None), Missing)]

    return {"__dir__": listed} | {
        name: kind(name, f"{cls.__name__} has no attribute {name!r}. In its place write {ours}")
        for name, ours in table.items()
        if not hasattr(cls, name)
    }


def add_hints(cls: type, table: dict[str, str]) -> None:
    for name, attribute in hints(cls, table).items():
        setattr(cls, name, attribute)

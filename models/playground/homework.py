"""Find my mistake: `check_homework` on NumPy code as it was pasted, which does not say which function to check."""

import ast
import copy
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType, FunctionType
from typing import Any

import minigrad as mg
from minigrad.check.homework import NoGradients
from minigrad.check.pairing import GRADIENT

from .mistakes import FILE, Mistake, located
from .program import Program
from .surroundings import Output, printing_to, repeatable

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
_ADVICE = (
    "No loss with gradients written by hand was found. Compute a loss, call its gradients dW or grad_W after their "
    "values, and if that is in a function, call it with some numbers."
)


def find_mistake(program: Program, output: Output) -> dict[str, Any]:
    """Check each function that computes a loss and its gradients, and then the lines outside all functions."""
    try:
        with _first_calls() as calls:
            variables = program.run({}, output).variables
    except Mistake as mistake:
        if getattr(mistake.__cause__, "verdicts", None):  # the program has called the check itself
            return _told(mistake.__cause__)
        raise
    if any(getattr(node, "attr", getattr(node, "id", "")) == "check_homework" for node in ast.walk(program.tree)):
        return {"report": "The program's own check has passed.", "verdicts": {}, "passed": True, "lines": []}
    found: list[dict[str, Any]] = []
    refusal = None
    for call in [*calls.values(), None]:
        if call is None and found and not _computes_gradients(program.tree):
            break
        f, args, kwargs = call or (_as_function(program.tree, variables), (), {})
        try:
            with located(), repeatable(), printing_to(Output()):
                found.append(_told(mg.check_homework(f, *args, **kwargs)))
        except Mistake as mistake:
            if getattr(cause := mistake.__cause__, "verdicts", None):
                found.append(_told(cause))
            elif mistake.line and not isinstance(cause, ValueError | NoGradients):  # most have no loss or gradients
                refusal = refusal or mistake
        if found and "wrong" in found[-1]["verdicts"].values():
            return found[-1]
    if refusal or not found:
        raise refusal or Mistake(_ADVICE)
    return next((told for told in found if not told["passed"]), found[0])


def _computes_gradients(tree: ast.Module) -> bool:
    """Outside functions, and other than by unpacking what one of them returns."""
    lines = (line for line in tree.body if not isinstance(line, ast.FunctionDef | ast.ClassDef))
    targets = [node.targets[0] for line in lines for node in ast.walk(line) if isinstance(node, ast.Assign)]
    return any(GRADIENT.fullmatch(ast.unparse(target).partition("[")[0]) for target in targets)


def _told(checked: Any) -> dict[str, Any]:
    line, rule = getattr(checked, "line", None), getattr(checked, "rule", None)
    lines = [line] if line else sorted(getattr(checked, "lines", ()))  # the suspects, if it cannot tell which
    passed = not isinstance(checked, Exception)
    return {"report": str(checked), "verdicts": checked.verdicts, "passed": passed, "lines": lines, "rule": rule}


@contextmanager
def _first_calls() -> Iterator[dict[CodeType, Call]]:
    """The first call of each of the program's functions, with its arguments as they were then."""
    calls: dict[CodeType, Call] = {}

    def note(frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        is_own = event == "call" and code.co_filename == FILE and code.co_name[0] not in "<_" and not code.co_freevars
        if is_own and code not in calls and code.co_flags & inspect.CO_NEWLOCALS:
            names, rest, keywords, values = inspect.getargvalues(frame)
            args = [values[name] for name in names[: code.co_argcount]] + list(values.get(rest or "", ()))
            kwargs = {name: values[name] for name in names[code.co_argcount :]} | values.get(keywords or "", {})
            with suppress(TypeError):  # a generator, say, cannot be copied
                calls[code] = FunctionType(code, frame.f_globals), *copy.deepcopy((tuple(args), kwargs))

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(before)


def _as_function(tree: ast.Module, variables: dict[str, Any]) -> Callable[[], None]:
    """The program's lines, with their numbers, as one function's body. What it imported stays outside."""
    wrapper: Any = ast.parse("def program(): pass")
    wrapper.body[0].body += [line for line in tree.body if not isinstance(line, ast.Import | ast.ImportFrom)]
    scope = dict(variables)
    exec(compile(wrapper, FILE, "exec"), scope)
    return scope["program"]  # type: ignore[no-any-return]

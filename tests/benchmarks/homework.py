"""How well does `check_homework` find mistakes that were not taken from a list of the usual ones?

    python tests/benchmarks/homework.py [--seed 0] [--show] [ASSIGNMENT ...]

Every backward line of every assignment in tests/*assignments.py is changed in every way that `changes` knows. Mutants
that crash, or that give the same results, are left out. The exit status is 1 if a mutant passes, a right version
fails, or a line or a mistake is named wrongly. `--show` prints what was said of each mutant.
"""

import argparse
import ast
import contextlib
import functools
import io
import linecache
import re
import sys
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad.nested import leaves

FILES = [Path(__file__).parents[1] / name for name in ("assignments.py", "more_assignments.py")]
SOURCES = [file.read_text(encoding="utf-8") for file in FILES]
OPERATORS = {ast.Add: [ast.Sub, ast.Mult], ast.Sub: [ast.Add], ast.Mult: [ast.Div, ast.Add], ast.Div: [ast.Mult]}
COMPARISONS = {ast.Gt: ast.Lt, ast.LtE: ast.GtE}
FUNCTIONS = {"sum": "mean", "exp": "abs", "zeros_like": "ones_like"}
# For each kind of change, the words of which a true account has one. An account with none of them counts as false,
# unless it only says that the gradient is a multiple of the right one, which holds whatever the cause.
FACTOR = "constant factor|times its right|should be"
LEFT_OUT = "missing|forgotten|not subtracted|not multiplied|lacks|only|before the deriv|no gradient is passed"
TRUE_WORDS = {
    "sign": "sign|wrong way round|taken as",
    "operator": f"wrong operator|{FACTOR}",
    "operand dropped": f"{LEFT_OUT}|time step|itself is used|taken as|sign|mean|{FACTOR}",
    "sides swapped": "sign|wrong way round|transpose",
    "number": f"{FACTOR}|taken as|time step|sign|missing|not subtracted|forgotten|wrong axis",
    "transpose": "transpose",
    "variable": "is used where|where it needs|taken from|time step|itself is used",
    "function": f"mean|{FACTOR}",
    "axis": "axis|keepdims|shape",
    "comparison": "wrong way round",
    "overwritten": "overwritten|only one of|missing",
}

# These accounts have none of those words, and are true all the same (model-labelled).
ALSO_TRUE = {
    "dhidden[N <= 0] = 0": "mask of relu is forgotten",
    "a_grad[i, j] * kernel": "tanh is forgotten",
    "dh = dh * z +": "where it needs 1 − z",
}


class Mutant(NamedTuple):
    assignment: str
    line: int
    kind: str
    text: str
    source: str


def changes(node, names):
    """(kind, replacement) for one node of Python's syntax tree. It knows nothing of calculus."""

    def but(**fields):
        return type(node)(**dict(ast.iter_fields(node)) | fields)

    if isinstance(node, ast.BinOp | ast.AugAssign):
        for other in OPERATORS.get(type(node.op), []):
            yield "sign" if {other, type(node.op)} == {ast.Add, ast.Sub} else "operator", but(op=other())
    if isinstance(node, ast.BinOp):
        yield from (("operand dropped", side) for side in (node.left, node.right))
        yield "sides swapped", but(left=node.right, right=node.left)
    if isinstance(node, ast.AugAssign):
        yield "overwritten", ast.Assign([node.target], node.value, lineno=0)
    if isinstance(node, ast.UnaryOp):
        yield "sign", node.operand
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield from (("number", ast.Constant(node.value + by)) for by in (1, -1))
    if isinstance(node, ast.Compare):
        yield "comparison", but(ops=[COMPARISONS[type(node.ops[0])]()])
    if isinstance(node, ast.Attribute) and node.attr == "T":
        yield "transpose", node.value
    if isinstance(node, ast.Attribute) and node.attr in FUNCTIONS:
        yield "function", but(attr=FUNCTIONS[node.attr])
    if isinstance(node, ast.Call):
        for keyword in node.keywords:
            yield "axis", but(keywords=[other for other in node.keywords if other is not keyword])
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in names:
        yield "transpose", ast.Attribute(node, "T", ast.Load())
        at = names.index(node.id)  # a neighbour is the likeliest to be taken for it
        yield from (("variable", but(id=other)) for other in names[max(at - 1, 0) : at + 2] if other != node.id)


@functools.cache
def backward_lines(source):
    """Each simple statement of a backward pass, with its function and that function's variables."""
    lines, found = source.splitlines(), []
    for function in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)):
        marks = {lines[n].strip(): n for n in range(function.lineno, function.end_lineno)}
        backward = range(marks.get("# backward", len(lines)), marks.get("# training", len(lines)) + 1)
        stored = [node for node in ast.walk(function) if isinstance(getattr(node, "ctx", None), ast.Store)]
        stored = sorted((node for node in stored if isinstance(node, ast.Name)), key=lambda node: node.lineno)
        names = list(dict.fromkeys([a.arg for a in function.args.args] + [node.id for node in stored]))
        for statement in ast.walk(function):
            computes = isinstance(statement, ast.Return) and isinstance(statement.value, ast.BinOp)
            is_simple = computes or isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr)
            if is_simple and statement.lineno - 1 in backward:
                found.append((function.name, statement, names))
    return found


def replaced(tree, old, new):
    """A copy of a syntax tree, with one node replaced."""
    if isinstance(tree, list):
        return [replaced(part, old, new) for part in tree]
    if tree is old or not isinstance(tree, ast.AST):
        return new if tree is old else tree
    fields = {name: replaced(part, old, new) for name, part in ast.iter_fields(tree)}
    return ast.copy_location(type(tree)(**fields), tree)


def mutants(assignment):
    """All that differ in their text. Some will crash or change nothing."""
    right = RIGHT[assignment]
    f, lines, seen = built(right, assignment, 0)[0], right.splitlines(), set()
    for function, statement, names in backward_lines(right):
        for node in ast.walk(statement) if function in (f.__name__, *f.__code__.co_names) else ():
            for kind, new in changes(node, names):
                n, text = statement.lineno, ast.unparse(replaced(statement, node, new))
                if (n, text) not in seen:
                    seen.add((n, text))
                    source = "\n".join([*lines[: n - 1], " " * statement.col_offset + text, *lines[n:]])
                    yield Mutant(assignment, n, kind, text, source)


compiled = functools.lru_cache(4)(compile)


def loaded(source):
    linecache.cache["homework.py"] = len(source), None, source.splitlines(True), "homework.py"
    exec(compiled(source, "homework.py", "exec"), module := {"__name__": "homework"})
    return module["ASSIGNMENTS"]


RIGHT = {assignment: source for source in SOURCES for assignment in loaded(source)}


def built(source, assignment, seed):
    return loaded(source)[assignment](np.random.default_rng(seed))


def results(f, xs):
    """What it returns, and the gradients that it leaves in its object."""
    return leaves([f(*xs), getattr(getattr(f, "__self__", None), "grads", [])])


def matters(mutant, seed):
    """Whether it changes a result. None if it crashes."""
    try:
        with np.errstate(all="ignore"):
            right, theirs = (
                results(f, xs)
                for f, *xs in (built(s, mutant.assignment, seed) for s in (RIGHT[mutant.assignment], mutant.source))
            )
    except Exception:
        return None
    pairs = [(np.asarray(a), np.asarray(b)) for a, b in zip(right, theirs)]
    return not all(np.atleast_2d(a).shape == np.atleast_2d(b).shape and np.allclose(a, b, 1e-6, 1e-9) for a, b in pairs)


def checked(source, assignment, seed):
    """The checker's error, or None."""
    try:
        with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
            mg.check_homework(*built(source, assignment, seed))
    except (mg.GradientError, mg.GraphError) as error:
        return error


def is_mended_as_told(mutant, mistake, seed):
    """Another variable than the one that was changed may mend the line too: x / s for x / s**2, if y is x / s."""
    told, lines = re.match(r"(\w+) is used where (\w+) is needed", mistake), mutant.source.splitlines()
    line, n = lines[mutant.line - 1], mutant.line
    for use in re.finditer(rf"\b{told[1]}\b", line) if told else ():
        source = "\n".join([*lines[: n - 1], line[: use.start()] + told[2] + line[use.end() :], *lines[n:]])
        if matters(mutant._replace(source=source), seed) is False:
            return True
    return False


def outcome(mutant, seed):
    """What the checker got right and wrong, and what it said."""
    start, error = time.process_time(), checked(mutant.source, mutant.assignment, seed)
    line, mistake = getattr(error, "line", None), getattr(error, "mistake", None)
    is_true = mistake and re.search(f"^a constant factor|{TRUE_WORDS[mutant.kind]}", mistake)
    is_true = is_true or (mistake and is_mended_as_told(mutant, mistake, seed))
    is_true = is_true or any(text in mutant.text and words in str(mistake) for text, words in ALSO_TRUE.items())
    facts = {
        "mutants": True,
        "caught": isinstance(error, mg.GradientError),
        "refused": isinstance(error, mg.GraphError),
        "line": line == mutant.line,
        "false line": line not in (None, mutant.line),
        "among lines": mutant.line in getattr(error, "lines", ()),
        "mistake": is_true,
        "false mistake": mistake and not is_true,
        "over 5 s": time.process_time() - start > 5,
    }
    return Counter(fact for fact, holds in facts.items() if holds), f"{getattr(error, 'lines', error)} {mistake}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("assignments", nargs="*", default=list(RIGHT))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--every", type=int, default=1, help="try only every so many mutants")
    parser.add_argument("--show", action="store_true")
    warnings.simplefilter("ignore")  # of what the mutants do
    options, total = parser.parse_args(), Counter()
    for assignment in options.assignments:
        seeds = range(options.seed, options.seed + 10)
        counts = Counter(
            {"right versions": 10, "false alarms": sum(bool(checked(RIGHT[assignment], assignment, s)) for s in seeds)}
        )
        for mutant in (
            mutant for mutant in list(mutants(assignment))[:: options.every] if matters(mutant, options.seed)
        ):
            facts, said = outcome(mutant, options.seed)
            counts += facts
            if options.show:
                print(f"  {mutant.line} [{mutant.kind}] {mutant.text}  ->  {said}  {{{', '.join(facts)}}}")
        print(f"{assignment}: {dict(counts)}", flush=True)
        total += counts
    print(f"All: {dict(total)}")
    print(*(f"The {what} for {total[what] / total['mutants']:.1%}." for what in ("line", "mistake")))
    missed = total["mutants"] - total["caught"] - total["refused"]
    return bool(missed or total["false alarms"] or total["false line"] or total["false mistake"])


if __name__ == "__main__":
    sys.exit(main())

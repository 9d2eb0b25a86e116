"""A reader of printed derivations, which knows the notation as a student does and shares no code with the printers."""

import itertools
import operator
import re
import unicodedata
from functools import reduce

import numpy as np
import pytest

from minigrad.core import backpropagate, pull_back
from minigrad.functions import ops
from minigrad.show.derivation import Chain

NAME = r"[A-Za-zδŷσ][A-Za-z0-9_₀-₉′\u0302]*"
TOKEN = re.compile(rf"\d+(?:×\d+)+|\d+\.?\d*(?:e−?\d+)?|{NAME}|'[^']*'|[⁻⁰¹²³⁴-⁹]+|[₀-₉]+|\.\.\.|==|\S")
RELATIONS = {">": np.greater, "<": np.less, "≥": np.greater_equal, "≤": np.less_equal, "=": np.equal, "≠": np.not_equal}
WORDS = {"None": None, "True": True, "False": False, "...": ..., "scalar": (), "∞": np.inf}
IN_WORDS = re.compile(r"values of|\d zeros|scalar zeros|elsewhere|^\S+ at |…|smaller|constants|goes no further")


def plain(name):
    """h₁, h1 and LaTeX's h_{1} are one name."""
    return unicodedata.normalize("NFKC", name.replace("_hat", "\u0302")).replace("_", "")


class Row:
    """A transposed vector."""

    def __init__(self, vector):
        self.vector = vector


def times(a, b):
    if isinstance(b, Row):
        return np.outer(a, b.vector)
    return a @ b if np.ndim(a) and np.ndim(b) else a * b


class Formula:
    """Recursive descent, computing as it goes. `known` has names, and (top, bottom, use) for derivatives."""

    def __init__(self, text, known, classes):
        text = re.sub(r"(?<=\w)=(?=\S)", " == ", text)  # axis=0 is a setting, and a = b a comparison
        self.tokens, self.known, self.classes = ["end", *TOKEN.findall(text)[::-1]], known, classes
        self.value = self.sum()
        assert self.tokens == ["end"], f"cannot read {text!r} from {self.tokens[-1]!r}"

    def take(self, *tokens):
        return self.tokens.pop() if self.tokens[-1] in tokens else None

    def expect(self, *tokens):
        assert all(self.take(token) for token in tokens), f"expected {tokens} before {self.tokens[::-1]}"

    def condition(self):
        if self.take("not"):
            return np.logical_not(self.condition())
        value = self.sum()
        if sign := self.take(*RELATIONS):
            value = RELATIONS[sign](value, self.sum())
        if word := self.take("and", "or"):
            value = getattr(np, f"logical_{word}")(value, self.condition())
        return value

    def sum(self):
        value = -self.product() if self.take("−") else self.product()
        while sign := self.take("+", "−"):
            value = (operator.add if sign == "+" else operator.sub)(value, self.product())
        return value

    def product(self):
        value, signs = self.power(), []
        while sign := self.take("·", "⊙", "/"):
            assert "/" not in signs, "a/b·c can be read in two ways"
            other = self.power()
            signs.append("@" if sign == "·" and np.ndim(value) and np.ndim(other) else sign)
            value = times(value, other) if sign == "·" else value * other if sign == "⊙" else np.divide(value, other)
        assert not {"@", "⊙"} <= set(signs), "a ⊙ b · c can be read in two ways"
        return value

    def power(self):
        value = self.atom()
        while True:
            if self.take("["):
                value = np.asarray(value)[self.key()]
            elif self.take("ᵀ"):
                value = Row(value) if np.ndim(value) == 1 else np.asarray(value).T
            elif self.take("^"):
                value = np.float_power(value, self.atom())
            elif self.tokens[-1][0] in "⁻⁰¹²³⁴⁵⁶⁷⁸⁹":
                value = np.float_power(value, int(plain(self.tokens.pop()).replace("−", "-")))
            else:
                return value

    def key(self):
        parts = []
        while not self.take("]"):
            ends = [None if self.tokens[-1] == ":" else self.condition()]
            while self.take(":"):
                ends.append(None if self.tokens[-1] in ":,]" else self.sum())
            is_empty = isinstance(ends[0], np.ndarray) and not ends[0].size
            parts.append(slice(*ends) if len(ends) > 1 else ends[0].astype(int) if is_empty else ends[0])
            self.take(",")
        return parts[0] if len(parts) == 1 else tuple(parts)

    def atom(self):
        token = self.tokens.pop()
        if token in WORDS:
            return WORDS[token]
        if token[0].isdigit():
            number = token.replace("−", "-")
            return (
                tuple(map(int, token.split("×"))) if "×" in token else int(token) if token.isdigit() else float(number)
            )
        if token[0] == "'":
            return token[1:-1]
        if token == "∂":
            return self.derivative(0)
        if token in "([|√":
            return {"(": self.bracket, "[": self.array, "|": self.absolute, "√": lambda: np.sqrt(self.atom())}[token]()
        return self.call(token) if self.take("(") else self.known[plain(token)]

    def derivative(self, use):
        top = plain(self.tokens.pop())
        self.expect("/", "∂")
        return self.known[top, plain(self.tokens.pop()), use]

    def absolute(self):
        value = self.sum()
        self.expect("|")
        return abs(value)

    def bracket(self):
        if self.take(")"):
            return ()
        if self.tokens[-1] == "∂" and self.tokens[-6] == ")" and self.tokens[-7][0] in "₁₂₃₄₅₆₇₈₉":
            self.expect("∂")
            value = self.derivative(int(plain(self.tokens[-6])))
            del self.tokens[-2:]
            return value
        value = self.sum()
        if self.take("at"):
            self.expect("[")
            key = self.key()
            self.expect("in")
            np.add.at(total := self.atom(), key, value)
            value = total
        elif self.tokens[-1] == ",":
            value = (value,)
            while self.take(",") and self.tokens[-1] != ")":
                value += (self.sum(),)
        self.expect(")")
        return value

    def array(self):
        listed = self.tokens[-1] in ("True", "False", "[")
        before = len(self.tokens)
        upcoming, items = self.tokens[::-1], [self.condition()]
        is_test = not listed or {*RELATIONS, "and", "or"} & set(upcoming[: before - len(self.tokens)])
        while sign := self.take(",", ";"):
            items.append(self.sum())
            joined = sign == ";"
        self.expect("]")
        if len(items) == 1 and is_test and np.asarray(items[0]).dtype == bool:
            return 1.0 * items[0]
        return np.concatenate(items) if len(items) > 1 and joined else np.array(items)

    def call(self, name):
        args, settings = [], {}
        while not self.take(")"):
            if self.tokens[-2] == "==":
                key, _ = self.tokens.pop(), self.tokens.pop()
                settings[key] = self.sum()
            else:
                args.append(self.condition())
            self.take(",")
        if name == "one_hot":
            return np.eye(next(self.classes))[args[0]]
        args = [np.asarray(x)[()] if type(x) is float else x for x in args]
        functions = [getattr(module, name) for module in (ops, np, np.linalg) if hasattr(module, name)]
        if len(functions) > 1 and isinstance(args[0], str | tuple):
            del functions[0]  # as NumPy spells it: einsum('ij', x), stack((a, b))
        return getattr(functions[0], "forward", functions[0])(*args, **settings)


def from_latex(latex):
    """The same formula in the notation of the text."""
    latex = latex.replace("{}'", "′")
    latex = re.sub(r"\{\\times\}10\^\{(-?\d+)\}", r"e\1", latex)
    tokens = iter(re.findall(r"\\(?:begin|end)\{bmatrix\}|\\text\{[^{}]*\}|\\[A-Za-z]+|\\.|.", latex))
    signs = {r"\cdot": "·", r"\odot": "⊙", r"\partial": "∂", r"\top": "ᵀ", r"\times": "×", r"\infty": "∞", "-": "−"}
    signs |= {
        r"\ge": "≥",
        r"\le": "≤",
        r"\ne": "≠",
        r"\lvert": "|",
        r"\rvert": "|",
        r"\delta": "δ",
        r"\sigma": "σ",
        r"\dots": "…",
    }
    signs |= {r"\ ": " ", r"\_": "_", r"\to": "→", r"\sqrt": "√", "&": ",", r"\\": "], ["}
    signs |= {r"\begin{bmatrix}": "[[", r"\end{bmatrix}": "]]"}
    signs |= dict.fromkeys([r"\left", r"\right", r"\biggl", r"\biggr", r"\scriptstyle"], "")

    def read(token):
        if token == "{":
            return "".join(map(read, iter(tokens.__next__, "}")))
        if token == r"\frac":
            top, bottom = read(next(tokens)), read(next(tokens))
            is_derivative = re.fullmatch(rf"∂ *{NAME} *", top) and bottom.startswith("∂")
            return f"{top}/{bottom}" if is_derivative else f"(({top})/({bottom}))"
        if token == "_":
            return read(next(tokens)).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
        if token == "^":
            return exponent if (exponent := read(next(tokens))) == "ᵀ" else f"^({exponent})"
        if token == r"\sqrt":
            return f"√({read(next(tokens))})"
        if token == r"\hat":
            return unicodedata.normalize("NFC", read(next(tokens)) + "\u0302")
        return token[6:-1] if token.startswith(r"\text{") else signs.get(token, token)

    return re.sub(r"(∂|δ|×) +", r"\1", re.sub(" +", " ", "".join(map(read, tokens))))


def lines_of_text(text):
    """(formula, note) for each line."""
    for line in text.splitlines():
        formula, _, note = re.sub(r"^(\S*|δ\S* = \S+) +([=+−] )", r"\1 \2", line).partition("    ")
        yield formula, note.strip()


def lines_of_latex(latex):
    lines = []
    for row in re.split(r" \\\\(?:\[1.5ex\])?\n|\n?\\(?:begin|end)\{align\*\}\n*", latex):
        left, _, right = row.partition("&")
        if right.startswith(r"\qquad"):
            lines[-1][1] += right.removeprefix(r"\qquad") + r"\ "
        elif right.startswith(r"\quad"):
            lines[-1][0] += right.removeprefix(r"\quad")
        elif not left.strip() and lines and right[:1] == "=" and not re.search("[=&]", lines[-1][0]):
            lines[-1][0] += " " + right  # a wide left side has a row to itself
        elif row:
            lines.append([left + right, ""])
    return [(from_latex(formula), from_latex(note).strip()) for formula, note in lines]


def split_outside_brackets(text, separator):
    parts, depth = [""], 0
    for piece in re.split(rf"([()\[\]]|{separator})", text):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == separator and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def at_each_step(lines):
    """A line that holds for t = 1, …, 4 as four lines, and Σ_t as a sum of four terms."""

    def put_in(text, t):
        text = re.sub(r"_(?:[tli]\b|[tli](?=ᵀ|²)|\{[tli]([+−]\d+)\})", lambda m: lowered(t + offset(m[1])), text)
        return re.sub(r"\b[tli]([+−]\d+)?\b", lambda m: str(t + offset(m[1])), text)

    offset = lambda text: int((text or "0").replace("−", "-"))  # noqa: E731
    lowered = lambda n: "".join("₀₁₂₃₄₅₆₇₈₉"[int(digit)] for digit in str(n))  # noqa: E731
    for formula, note in lines:
        if not (found := re.fullmatch(r"for [tli] = ([\d, …]+)", note)):
            yield formula, note
            continue
        spans = re.findall(r"(\d+)(?:, …, (\d+))?", found[1])
        steps = [t for first, last in spans for t in range(int(first), int(last or first) + 1)]
        left, sigma, term = re.split("(Σ_[tli] )|$", formula, maxsplit=1)
        items = split_outside_brackets(formula.partition(" = ")[2], ", ")
        if sigma:
            yield left + " + ".join(f"({put_in(term, t)})" for t in steps), ""
        elif len(items) > 1:
            yield from ((f"{put_in(formula.split()[0], t)} = {item}", "") for t, item in zip(steps, items, strict=True))
        else:
            yield from ((put_in(formula, t), "") for t in reversed(steps))


def claims(lines):
    """Each run of formulas that the derivation says are equal, with definitions before their uses."""
    said, from_notes, open_ended, sentence = [], [], False, ""
    for formula, note in at_each_step(lines):
        if sentence or formula.lstrip().startswith(
            "The same steps"
        ):  # it says what some δs are, and may run over a line
            sentence += f" {formula}"
            from_notes += re.findall(rf"δ\S+ += +∂{NAME}/∂{NAME}", sentence)
            sentence = "" if formula.rstrip().endswith(".") else sentence
        elif open_ended and re.match(r" +[=+−] ", formula):
            said[-1] += formula
        elif open_ended := re.match(rf"(∂{NAME}/∂)?{NAME}(\[[\d, ]*\])? += ", formula):
            said.append(formula)
        if found := re.search(r", (?:from|with) (.*)", note):
            from_notes += re.split(r" and (?=y\S* += )", found[1])
    from_notes = list(dict.fromkeys(from_notes))
    equations = [part for text in from_notes + said for part in re.split(r", (?=x[₀-₉]+ = )", re.sub(" +", " ", text))]
    runs = [[stage.strip() for stage in split_outside_brackets(text, " = ")] for text in equations]
    return sorted(runs, key=lambda run: (not re.match("δ|ŷ|y|i₁|mask|x̂$|[gGσ]′*$", run[0]), run[0] == "x̂"))


def facts(L, wrt, names, idioms):
    """The engine's numbers under the derivation's names."""
    chain = Chain(L, names, wrt=wrt, idioms=True)
    chain = chain if idioms else Chain(L, names, wrt=wrt, keep=chain.letters)
    known = {plain(name): x for name, x in (names or {}).items() if isinstance(x, np.ndarray)}
    known |= {plain(chain.name(x)): x.data for x in chain.variables}
    for link in (link for x in chain.variables for link in chain.links(x) if link.flows and link.is_scalar):
        names = plain(chain.name(link.output)), plain(chain.name(link.input))
        slope = reduce(lambda g, edge: pull_back(edge.made, edge.position, g), link.path, np.float64(1))
        known[(*names, link.use)] = known[(*names, link.use or 1)] = slope
    gradients = backpropagate(L, np.ones_like(L.data), [wrt, *(x for x in chain.nodes if x.requires_grad)])
    return known | {
        (plain(chain.name(L)), plain(chain.name(x)), 0): gradients[x] for x in chain.variables if x in gradients
    }


def evaluated(stage, known):
    """Its value, or several: the length of a one-hot vector is left to the reader."""
    stage = re.sub(r" \((in|step) [^()]*\)", "", stage)
    if "one_hot" not in stage and not any(isinstance(x, list) for x in known.values()):
        return [Formula(stage, known, None).value]
    found = []
    for sizes in itertools.product(range(1, 10), repeat=2 if stage.count("one_hot") == 2 else 1):
        classes = itertools.cycle(sizes)
        try:
            at_size = {
                key: Formula(x[0], known, classes).value if isinstance(x, list) else x for key, x in known.items()
            }
            found.append(Formula(stage, at_size, classes).value)
        except (ValueError, IndexError):
            continue
    return found


def check_claims(runs, known, recorded):
    known, count = dict(known), 0
    for left, *stages in runs:
        if re.fullmatch(NAME, left) and (
            plain(left) not in known or stages[0].startswith("one_hot")
        ):  # a definition: δ₂, ŷ, or an index
            definition, *stages = stages
            known[plain(left)] = [definition] if "one_hot" in definition else Formula(definition, known, None).value
        for stage in stages:
            names = {
                plain(name) for name in re.findall(rf"(?<![\d.]){NAME}", re.sub(r"\((in|step) [^()]*\)", "", stage))
            }
            if not IN_WORDS.search(stage) and (recorded or not names.isdisjoint(known)):
                right, readings = evaluated(left, known)[0], evaluated(stage, known)
                scale = 1e-8 * (1 + np.abs(np.nan_to_num(right)).max(initial=0))
                agree = (np.shape(x) == np.shape(right) and np.allclose(x, right, 1e-7, scale, True) for x in readings)
                assert any(agree), f"{left} is {right}, but {stage} is {readings}"
                count += 1
    return count


@pytest.fixture(scope="session")
def read_back():
    """`read_back(d, (L, wrt), (L, wrt) at fresh values)` checks each printed line, and gives how many it could."""

    def check(explanation, recorded, fresh, media=("text", "latex"), names=None):
        idioms = not explanation._style.full
        worlds, counts = [(facts(*recorded, names, idioms), True), (facts(*fresh, names, idioms), False)], []
        for medium in media:
            lines = lines_of_text(str(explanation)) if medium == "text" else lines_of_latex(explanation.latex)
            runs = claims(lines)
            with np.errstate(all="ignore"):
                counts.append(sum(check_claims(runs, *world) for world in worlds))
        assert min(counts) == max(counts) > 0, f"the text makes {counts[0]} claims and the LaTeX {counts[-1]}"
        return counts[0]

    return check

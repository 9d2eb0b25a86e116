"""The README and the manual: their examples run and print what they say, and their links lead somewhere."""

import itertools
import json
import re
import runpy
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest

from minigrad_models.cli import main

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<body>.*?)^```$", re.MULTILINE | re.DOTALL)
PLACE = re.compile(r'File ".*", line \d+')

SENTENCES = "the keys to the cabinet are here.\nthe cat sat.\nwinter is cold.\n"
READERS_FILES = {  # synthetic stand-ins for the files that the commands' examples name
    **dict.fromkeys(["book.txt", "train.txt", "test.txt", "new.txt"], SENTENCES),
    **dict.fromkeys(["names.txt", "valid.txt"], "emma\nada\n"),
    "reviews.csv": "text,label\n" + "a fine film,pos\na dull film,neg\n" * 2,
    "glove.txt": "fine 1 2\ndull 2 1\n",
}


def pages_with(text):
    pages = [page for page in PAGES if text in page.read_text("utf-8")]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pages_with("```python")
def test_the_examples_run_and_print_what_is_shown(page, package, capsys):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for peer in re.findall(r"^import (torch|jax)$", text, re.MULTILINE):
        package(peer)
    for block, after in itertools.pairwise([*BLOCK.finditer(text), None]):
        if block["language"] == "python":
            blank_lines = "\n" * text.count("\n", 0, block.start("body"))  # so a traceback has the page's own numbers
            exec(compile(blank_lines + block["body"], str(page), "exec"), namespace)
            printed = capsys.readouterr().out
            if after and after["language"] == "text" and after.start() == block.end() + 2:
                assert PLACE.sub("", after["body"]) in PLACE.sub("", printed)


@pages_with("\nminigrad ")
def test_the_commands_run(page, capsys):
    """On tiny files and for one epoch. The tour and the lessons have their own tests, and .ci/run takes the tour."""
    for name, content in READERS_FILES.items():
        Path(name).write_text(content)
    scripts = "".join(block["body"] for block in BLOCK.finditer(page.read_text("utf-8")) if block["language"] == "sh")
    for line in re.findall(r"^minigrad ((?!tour|lesson \w)[^>\n]*)", scripts, re.MULTILINE):
        brief = ["--epochs", "1"] if re.match("train (?!ngram)", line) else []
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line, comments=True) + brief)
        assert stop.value.code == 0, (line, capsys.readouterr().err)


def test_the_engine_page_quotes_the_source():
    def unindented(text):
        return "\n" + re.sub(r"^ +", "", text, flags=re.MULTILINE)

    files = [*(ROOT / "minigrad" / "core").glob("*.py"), ROOT / "models" / "rnn.py"]
    source = unindented("".join(file.read_text("utf-8") for file in files))
    blocks = BLOCK.finditer((DOCS / "engine.md").read_text("utf-8"))
    quotations = [block["body"] for block in blocks if block["language"] == "py"]
    assert quotations
    assert [quotation for quotation in quotations if unindented(quotation) not in source] == []


def test_the_notebook_is_the_tutorial():
    rebuilt = runpy.run_path(str(DOCS / "redraw.py"))["notebook"]((DOCS / "tutorial.md").read_text("utf-8"))
    assert (DOCS / "tutorial.ipynb").read_text("utf-8") == rebuilt, "run python docs/redraw.py"


def test_the_notebook_runs_and_shows_its_pictures(package):
    notebook = package("nbformat").read(DOCS / "tutorial.ipynb", as_version=4)
    outputs = json.dumps([cell.get("outputs") for cell in package("nbclient").execute(notebook).cells])
    assert all(shown in outputs for shown in ("image/svg+xml", "<iframe", "image/png"))


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """The headings, as GitHub spells them in links."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """(file, anchor) for each link and picture within the project."""
    for found in re.finditer(r'(?:\]\(|\b(?:src|href)=")([^)"\s]+)', re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", found[1]):
            path, _, anchor = unquote(found[1]).partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pages_with("](")
def test_links_and_pictures_exist(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]
    assert not broken

"""The README and the manual: their examples run, and their links lead somewhere."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
OPTIONAL = {"torch", "micrograd", "nltk", "nbclient"}
BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<body>.*?)^```$", re.MULTILINE | re.DOTALL)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def skip_if_optional(missing):
    if missing.name not in OPTIONAL or os.environ.get("MINIGRAD_REQUIRE_ALL"):
        raise missing
    pytest.skip(f"{missing.name} is not installed")


def examples(page):
    """Each ```python block, compiled so that a traceback shows the page's own lines."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        if block["language"] == "python":
            yield compile("\n" * text.count("\n", 0, block.start("body")) + block["body"], str(page), "exec")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for code in examples(page):
            exec(code, namespace)
    except ModuleNotFoundError as missing:
        skip_if_optional(missing)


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


@every_page
def test_links_and_pictures_exist(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]
    assert not broken

"""Redraw the pictures that the pages show, and rebuild the tutorial's notebook: python docs/redraw.py"""

import json
import re
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory

from PIL import Image  # comes with matplotlib

import minigrad as mg
import minigrad_models as mm
from minigrad.files import replacing, write
from minigrad_models.lessons import NAMES

DOCS = Path(__file__).parent
WIDEST = 2000  # pixels


def draw_lessons(folder: Path) -> None:
    for name in NAMES:
        lesson = import_module(f"minigrad_models.lessons.{name.replace('-', '_')}")
        lesson.show(lesson.experiment(), folder)


def draw_examples(folder: Path) -> None:
    """What the examples of pictures.md write, its gallery, and one frame for steps.md."""
    blocks = re.findall(r"^```python\n(.*?)^```$", (DOCS / "pictures.md").read_text("utf-8"), re.MULTILINE | re.DOTALL)
    gallery = run_path(str(DOCS / "gallery.py"))
    with chdir(folder):
        exec("\n".join(blocks), {})
        for model in gallery["MODELS"]:
            words = None if model.__name__ == "residual_mlp" else gallery["WORDS"]
            mg.draw(model(), f"{model.__name__.replace('_', '-')}.png", view="layers", words=words, dpi=96)
        mg.explore(mm.neuron().L, "frame.png").files[10].rename("frame.png")


def shrink(drawn: Path, kept: Path) -> None:
    """With a palette, a plot looks the same at a third of the size."""
    image = Image.open(drawn).convert("RGB")
    image.thumbnail((WIDEST, WIDEST), Image.Resampling.LANCZOS)
    with replacing(kept) as draft:
        image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(draft, optimize=True)


def notebook(page: str) -> str:
    """The page as a notebook, without the outputs and pictures that its cells will make themselves."""
    page = re.sub(r"^```text\n.*?^```\n\n|^!\[[^\n]*\n\n", "", page, flags=re.MULTILINE | re.DOTALL)
    parts = re.split(r"^```python\n(.*?)^```$", page, flags=re.MULTILINE | re.DOTALL)
    cells = []
    for i, part in enumerate(parts):
        code = {"cell_type": "code", "execution_count": None, "outputs": []}
        kind = code if i % 2 else {"cell_type": "markdown"}
        if source := part.strip().splitlines(keepends=True):
            cells.append(kind | {"id": f"cell-{i}", "metadata": {}, "source": source})
    metadata = {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}}
    whole = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(whole, indent=1, ensure_ascii=False) + "\n"


def main() -> None:
    write(DOCS / "tutorial.ipynb", notebook((DOCS / "tutorial.md").read_text("utf-8")))
    pages = "".join(page.read_text("utf-8") for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")])
    with TemporaryDirectory() as drafts:
        draw_lessons(Path(drafts))
        draw_examples(Path(drafts))
        for drawn in Path(drafts).glob("*.png"):
            if f"pictures/{drawn.name}" in pages:
                shrink(drawn, DOCS / "pictures" / drawn.name)


if __name__ == "__main__":
    main()

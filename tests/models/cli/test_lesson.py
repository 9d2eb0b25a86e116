import runpy
from pathlib import Path

from minigrad_models.lessons import NAMES


def test_the_lessons_are_listed(minigrad):
    assert [row["lesson"] for row in minigrad("lesson --json").json["lessons"]] == list(NAMES)
    assert all(name in minigrad("lesson").out for name in NAMES)


def test_a_lesson_leaves_its_pictures_and_a_copy_that_runs_and_is_kept(minigrad, capsys):
    report = minigrad("lesson learning_rate --out here --json").json
    assert all(claim["shown"] for claim in report["claims"]) and all(map(Path.exists, map(Path, report["pictures"])))

    copy = Path(report["code"])
    copy.write_text(copy.read_text("utf-8").replace("1.05", "0.1"), "utf-8")
    assert "NOT shown" not in minigrad("lesson learning-rate --out here").out
    runpy.run_path(str(copy), run_name="__main__")
    assert "NOT shown" in capsys.readouterr().out


def test_an_unknown_lesson_gets_the_list(minigrad):
    run = minigrad("lesson backprop")
    assert run.status == 2 and "bptt" in run.err

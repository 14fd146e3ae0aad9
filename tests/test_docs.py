import re
import shlex
import shutil
from pathlib import Path

import pytest
import tyro

from fewshot.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md")])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, cells, tmp_path, monkeypatch):
    for part in ("images", "masks"):
        (tmp_path / "labelled" / part).mkdir(parents=True)
        shutil.copy(cells / part / "000.png", tmp_path / "labelled" / part)
    (tmp_path / "scans").mkdir()
    shutil.copy(cells / "images" / "004.png", tmp_path / "scans")
    shutil.copytree(cells, tmp_path / "cells")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    if "segmenter" not in names:
        assert any("\nassert " in block for block in blocks(page, "python")), "an example must show its result"
        return
    assert names["segmenter"].fit("labelled").predict("labelled/images/000.png").mask.any()


def test_commands_parse():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line.removeprefix("fewshot ") for line in lines if line.startswith("fewshot ")]
    assert len(commands) > 10
    for command in commands:
        name = next(name for name in COMMANDS if command.startswith(name))
        tyro.cli(COMMANDS[name][0], args=shlex.split(command.removeprefix(name), comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]

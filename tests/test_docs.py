"""Every example in the docs, run on generated files that have the names which the examples use."""

import configparser
import re
import runpy
import shlex
import shutil
import subprocess
from dataclasses import fields
from functools import wraps
from pathlib import Path

import numpy as np
import pytest
import torch
import tyro

from episodes.images import read_image
from episodes.synthetic import write_domain
from fewshot.checkpoints.file import Checkpoint
from fewshot.cli.commands import COMMANDS
from fewshot.settings import flag
from hypercorr.methods.correlation.head import Head
from tests import layouts
from tests.helpers import fewshot, random_network, released_file, write_dicom

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md")])
# Added to each command that has these flags, so that it takes a second or two.
BRIEF = {"steps": 1, "bsz": 2, "val_episodes": 1, "episodes": 1, "size": 80, "images": 20, "runs": 1}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def run_briefly(*words):
    name = next(name for name in COMMANDS if " ".join(words).startswith(name))
    brief = {field.name: BRIEF[field.name] for field in fields(COMMANDS[name][0]) if field.name in BRIEF}
    if "--replay" in words:
        del brief["episodes"]
    if "--resume" in words:  # It must remember its flags.
        brief = {}
    if "bsz" in brief and "steps" in brief and not {"--load", "--config"} & set(words):
        brief["backbone"] = "resnet18"
    fewshot(*words, *(word for key, value in brief.items() for word in (flag(key), value)))


@pytest.fixture(scope="module")
def users_files(cells, tmp_path_factory):
    root = tmp_path_factory.mktemp("user")
    for part in ("images", "masks"):
        (root / "labelled" / part).mkdir(parents=True)
        shutil.copy(cells / part / "000.png", root / "labelled" / part)
    for name in ("scans", "photos", "more"):
        (root / name).mkdir()
        shutil.copy(cells / "images" / "004.png", root / name)
    write_dicom(root / "more/one.dcm", read_image(cells / "images" / "005.png"), "RGB", 8)
    for name in ("cells", "my-data", "day", "dusk", "night"):
        shutil.copytree(cells, root / name)
    layouts.all_benchmarks(root / "datasets")
    return root


@pytest.fixture
def workplace(users_files, tmp_path, monkeypatch):
    shutil.copytree(users_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def trained_patnet():
    run_briefly("train", "--logpath", "logs/patnet")


def for_evaluation():
    trained_patnet()
    run_briefly("closed-set", "train", "--datapath", "day", "--logpath", "logs/streets")
    head = {f"hpn_learner.{key}": value for key, value in Head(4, 6, 3).state_dict().items()}
    released_file("best_model.pt", random_network("resnet50"), head)


def for_merging():
    trained_patnet()
    for name in "abc":
        shutil.copytree("logs/patnet", f"logs/{name}")
    for number in range(1, 5):
        layouts.save(Path(f"datasets/GTA5/images/{number:05}.png"), layouts.paint(layouts.box(number), ["road"]))
        layouts.save(Path(f"datasets/GTA5/labels/{number:05}.png"), np.uint8(7) + layouts.box(number))


def for_diagnosis():
    write_domain("cells", Path("labelled"), 40)
    shutil.copytree("labelled/images", "scans", dirs_exist_ok=True)


# What a page takes for granted.
PREPARATIONS = {
    "adaptation.md": trained_patnet,
    "backbones.md": lambda: torch.save(random_network("resnet18").state_dict(), "my-resnet.pth"),
    "diagnostics.md": for_diagnosis,
    "evaluation.md": for_evaluation,
    "revt.md": for_merging,
}


class ParsedError(Exception):
    pass


def parse_script(path, arguments, monkeypatch):
    """These reproduce tables for an hour or more, or rewrite the package, so they stop once they have their flags."""

    def parse(command, **options):
        signature = command if isinstance(command, type) else wraps(command)(lambda *_, **__: None)
        real(signature, args=arguments, **options)
        raise ParsedError

    real = tyro.cli
    with monkeypatch.context() as patch, pytest.raises(ParsedError):
        patch.syspath_prepend((ROOT / path).parent)
        patch.setattr(tyro, "cli", parse)
        runpy.run_path(str(ROOT / path), run_name="__main__")


def extras():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return setup["options.extras_require"]


@pages_with("sh")
def test_commands_run(page, workplace, monkeypatch):
    PREPARATIONS.get(page.name, lambda: None)()
    for line in "".join(blocks(page, "sh")).splitlines():
        match shlex.split(line, comments=True):
            case ["fewshot", *words]:
                if "--logpath" in words and "--resume" not in words:
                    shutil.rmtree(words[words.index("--logpath") + 1], ignore_errors=True)
                run_briefly(*words)
            case ["torchrun", "--nproc-per-node", _, "-m", "fewshot", *words]:  # test_processes.py starts real ones.
                run_briefly(*words, "--overwrite")
            case ["python", script, *arguments]:
                parse_script(script, arguments, monkeypatch)
            case ["make", target]:
                subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True, capture_output=True)
            case ["pip", "install", requirement]:
                assert set(re.findall(r"[\w-]+", requirement)) <= set(extras())
            case ["source", ".venv/bin/activate"]:
                assert "VENV ?= .venv\n" in (ROOT / "Makefile").read_text()
            case ["cd", folder]:
                monkeypatch.chdir(folder)
            case ["cp", file, folder]:
                shutil.copy(file, folder)
            case ["tensorboard", "--logdir", folder]:
                assert any(Path(folder).rglob("events.out.tfevents.*"))
            case _:
                pytest.fail(f"Nothing here runs {line!r}.")


@pages_with("yaml")
def test_configs_run(page, workplace):
    Path("config.yaml").write_text("".join(blocks(page, "yaml")))
    run_briefly("train", "--config", "config.yaml", "--logpath", "logs/configured")
    assert Checkpoint.read(Path("logs/configured/last.safetensors")).architecture.backbone == "resnet18.tv_in1k"


def check_segmenter(segmenter, **_):
    assert segmenter.fit("labelled").predict("labelled/images/000.png").mask.any()


def check_task(images, masks, **_):
    assert images.shape == (2, 3, 128, 128) and masks.shape == (2, 128, 128)


def check_closed_set(prediction, losses, **_):
    assert len(prediction.probability) == len(prediction.classes)
    assert "whiten" in losses.weighted()


def check_normalizer(losses, **_):
    assert losses.weighted()["drift"] > 0


# Each is given the names that a page's examples define. Any other page's examples make a segmenter.
CHECKS = {"adaptation.md": check_task, "closed-set.md": check_closed_set, "normalizers.md": check_normalizer}


@pages_with("python")
def test_python_examples_run(page, workplace):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    CHECKS.get(page.name, check_segmenter)(**names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_source_files_exist(page):
    pattern = r"[` ]((?:hypercorr|episodes|fewshot|scripts|tests|docs)/[\w./-]*)`"
    assert [name for name in re.findall(pattern, page.read_text(encoding="utf-8")) if not (ROOT / name).exists()] == []

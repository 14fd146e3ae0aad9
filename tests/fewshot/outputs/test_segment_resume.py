import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from episodes.scenes import ClassTable
from fewshot.closed_set.model import new_model
from fewshot.models.build import build_model
from fewshot.outputs import mask_folder
from fewshot.outputs.mask_record import RECORD
from fewshot.settings import ModelSettings, NetworkSettings
from tests.helpers import BACKBONE, TINY, fewshot, refusal

OUT = Path("out")
SEGMENT = ("segment", *TINY, "--support", "support", "--query", "in", "--out")


@pytest.fixture(autouse=True)
def project(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in ("images", "masks"):
        Path("support", part).mkdir(parents=True)
        shutil.copy(cells / part / "000.png", Path("support", part))
    Path("in/deeper").mkdir(parents=True)
    for number, name in enumerate(["a.png", "b.png", "deeper/c.png"], start=1):
        shutil.copy(cells / "images" / f"00{number}.png", Path("in", name))


@pytest.fixture
def segmented(monkeypatch):
    """The names of the queries that were decoded."""
    names, read = [], mask_folder.read_image
    monkeypatch.setattr(mask_folder, "read_image", lambda file: names.append(file.name) or read(file))
    return names


def files(folder=OUT):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def restore(state):
    shutil.rmtree(OUT)
    for name, content in state.items():
        (OUT / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / name).write_bytes(content)


def uninterrupted():
    fewshot(*SEGMENT, "whole")
    return files(Path("whole"))


def states_during(*words):
    """What a kill would leave just before each rename or removal, and halfway through each append."""
    states = []

    def watched(action, is_append):
        def act(path, *arguments, **keywords):
            states.append(before := files())
            action(path, *arguments, **keywords)
            if is_append and (name := path.name) in before:
                states.append(before | {name: path.read_bytes()[:-9]})

        return act

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", watched(Path.replace, False))
        patch.setattr(Path, "unlink", watched(Path.unlink, False))
        for name in ("append_lines", "append_rows"):
            patch.setattr(mask_folder, name, watched(getattr(mask_folder, name), True))
        fewshot(*words)
    return [state for number, state in enumerate(states) if state not in states[:number]]


def test_a_run_killed_at_any_moment_ends_as_an_uninterrupted_one(segmented):
    states = states_during(*SEGMENT, OUT)
    whole = files()
    assert len(states) > 20
    for state in states:
        restore(state)
        segmented.clear()
        fewshot(*SEGMENT, OUT, "--resume")
        assert files() == whole
        assert len(segmented) == 3 - sum(name.endswith(".jpg") for name in state)


def test_a_killed_overwrite_never_leaves_two_models_masks():
    shutil.rmtree("in/deeper")
    whole = uninterrupted()
    fewshot(*SEGMENT, OUT, "--size", 32, "--query", "in", "support/images")
    earlier = files()
    states = states_during(*SEGMENT, OUT, "--overwrite")
    assert files() == whole
    for state in states:
        source = earlier if state[RECORD] == earlier[RECORD] else whole
        assert all(source[name] == content for name, content in state.items() if name.endswith(".png"))


def test_changed_added_and_repaired_queries_are_done(cells, segmented, capsys):
    Path("in/b.png").write_bytes(b"half")
    assert "1 of 3" in refusal(capsys, *SEGMENT, OUT)
    for name in ("b.png", "deeper/c.png", "0.png"):
        shutil.copy(cells / "images/007.png", Path("in", name))
    segmented.clear()
    fewshot(*SEGMENT, OUT, "--resume")
    assert sorted(segmented) == ["0.png", "b.png", "c.png"]
    assert files() == uninterrupted()


def test_outputs_follow_their_images_to_new_stems(cells):
    for name in ("a.png", "b.png"):
        Path("in", name).unlink()
    fewshot(*SEGMENT, OUT)
    assert "masks/c.png" in files()
    for name in ("deeper/c.jpg", "d.png"):
        Image.open(cells / "images/007.png").save(Path("in", name))
    fewshot(*SEGMENT, OUT, "--resume")
    assert files() == uninterrupted()


def test_inputs_may_move_and_results_not_named_again_stay(segmented, capsys):
    fewshot(*SEGMENT, OUT)
    before = files()
    segmented.clear()
    fewshot(*SEGMENT, OUT, "--resume", "--query", "in/b.png", "--support", Path("support").rename("moved"))
    assert not segmented and files().keys() == before.keys()
    assert sorted(files()["areas.csv"].splitlines()) == sorted(before["areas.csv"].splitlines())
    namesake = shutil.copy("in/b.png", "a.png")
    assert "belongs to" in refusal(capsys, *SEGMENT, OUT, "--resume", "--query", namesake, "--support", "moved")


def test_another_model_or_other_supports_are_refused_by_name(cells, capsys):
    for seed in (0, 1):
        build_model(ModelSettings(method="patnet", backbone=BACKBONE), seed=seed).checkpoint({}).save(Path(str(seed)))
    start = (*SEGMENT, OUT, "--load", "0", "--tfi", "none", "--precision", "float32", "--query", "in/a.png", "--resume")
    fewshot(*start)
    before = files()
    for flags, message in [
        (("--load", "1"), "another --load"),
        (("--size", 32), "--size 64, not 32"),
        (("--tfi", "support"), "--tfi none, not support"),
        (("--combine", "mean"), "--combine vote, not mean"),
        (("--tile", 0), "--tile unset, not 0"),
        (("--precision", "bfloat16"), "--precision float32, not bfloat16"),
        (("--overwrite",), "Give one of them"),
    ]:
        assert message in refusal(capsys, *start, *flags, "--save", "saved")
    Image.open("support/masks/000.png").rotate(90).save("support/masks/000.png")
    assert "another --support" in refusal(capsys, *start)
    assert "--resume" in refusal(capsys, *start[:-1])
    assert files() == before and not Path("saved").exists()


def test_own_masks_are_never_replaced(cells, capsys):
    assert "did not write" in refusal(capsys, *SEGMENT, shutil.copytree("support", "labelled"), "--resume")
    fewshot(*SEGMENT, OUT)
    for name in ("a.png", "new.png"):
        shutil.copy("support/masks/000.png", OUT / "masks" / name)
    before = files()
    fewshot(*SEGMENT, OUT, "--resume")
    shutil.copy(cells / "images/007.png", "in/a.png")
    assert "was edited" in refusal(capsys, *SEGMENT, OUT, "--resume")
    shutil.copy("in/b.png", "in/new.png")
    for flag in ("--resume", "--overwrite"):
        assert "did not write" in refusal(capsys, *SEGMENT, OUT, flag)
    assert "does not exist" in refusal(capsys, *SEGMENT, OUT, "--overwrite", "--query", "typo")
    assert files() == before


def test_a_run_without_a_usable_record_can_only_be_replaced(capsys):
    fewshot(*SEGMENT, OUT)
    whole = files()
    header, entry, *_ = map(json.loads, whole[RECORD].splitlines())
    for lines in ([], [header | {"version": 2}], [header, [1]], [header, entry | {"stem": "../../in/a"}]):
        (OUT / RECORD).write_text("".join(json.dumps(line) + "\n" for line in lines))
        assert "cannot be resumed" in refusal(capsys, *SEGMENT, OUT, "--resume")
    fewshot(*SEGMENT, OUT, "--overwrite")
    assert files() == whole and Path("in/a.png").exists()


def test_the_saved_segmenter_of_a_resumed_run_is_its_own(capsys):
    for _ in range(2):
        fewshot(*SEGMENT, OUT, "--resume", "--save", "saved")
    assert "not this run's" in refusal(capsys, *SEGMENT, "other", "--resume", "--save", "saved", "--size", 32)


def test_closed_set_predict_resumes(segmented, capsys):
    classes = ClassTable(("a", "b"), (0, 1), ((0, 0, 0), (9, 9, 9)))
    for seed in (0, 1):
        settings = NetworkSettings(method="segformer", backbone="test_resnet", pretrained=False, size=32)
        new_model(settings, classes, [0, 1], [], seed)[0].checkpoint({}).save(Path(str(seed)))
    predict = ("closed-set", "predict", "--query", "in", "--out", OUT, "--resume", "--load")
    fewshot(*predict, "0")
    whole = files()
    (OUT / "overlays/b.jpg").unlink()
    assert "another --load" in refusal(capsys, *predict, "1")
    segmented.clear()
    fewshot(*predict, "0")
    assert segmented == ["b.png"] and files() == whole

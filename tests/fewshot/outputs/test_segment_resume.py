import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from episodes.readers.closed_set.table import ClassTable
from fewshot.closed_set.network import create_model
from fewshot.models.build import build_trainable
from fewshot.outputs import pipeline
from fewshot.runs import kinds, run_folder
from fewshot.settings import ModelSettings, NetworkSettings
from tests.fewshot.outputs.test_segment import table
from tests.helpers import BACKBONE, TINY, fewshot, refusal

OUT, RECORD = Path("out"), ".record.jsonl"
CLASSES = 2  # Those of the one support.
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
    """The names of the queries that were decoded for the network."""
    names, read = [], pipeline.read_image
    monkeypatch.setattr(pipeline, "read_image", lambda file, scale: names.append(file.name) or read(file, scale=scale))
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
        patch.setattr(run_folder, "append_lines", watched(run_folder.append_lines, True))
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
        assert len(segmented) == 3 - sum(name.endswith(".png") for name in state)


def test_a_killed_overwrite_never_leaves_two_models_masks():
    shutil.rmtree("in/deeper")
    whole = uninterrupted()
    fewshot(*SEGMENT, OUT, "--size", 32, "--query", "in", "support/images")
    earlier = files()
    states = states_during(*SEGMENT, OUT, "--overwrite")
    assert files() == whole
    for state in states:
        source = earlier if state[RECORD].splitlines()[0] == earlier[RECORD].splitlines()[0] else whole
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


def test_a_new_subfolder_adds_only_its_own_images(cells, segmented):
    for name in ("a.png", "b.png"):
        Path("in", name).unlink()
    fewshot(*SEGMENT, OUT)
    before = files()
    Path("in/other").mkdir()
    for name in ("deeper/c.jpg", "deeper/d.png", "other/c.png"):
        Image.open(cells / "images/007.png").save(Path("in", name))
    segmented.clear()
    fewshot(*SEGMENT, OUT, "--resume")
    assert segmented == ["c.jpg", "d.png", "c.png"] and files()["masks/c.png"] == before["masks/c.png"]
    assert {row["image"]: row["mask"] for row in table(OUT)} == {
        "in/deeper/c.png": "masks/c.png",
        "in/deeper/c.jpg": "masks/c-2.png",
        "in/deeper/d.png": "masks/d.png",
        "in/other/c.png": "masks/other/c.png",
    }


def test_results_stay_when_their_overlays_are_gone(segmented):
    fewshot(*SEGMENT, OUT)
    before = files()
    shutil.rmtree(OUT / "overlays")
    segmented.clear()
    fewshot(*SEGMENT, OUT, "--resume", "--query", "in/b.png")
    assert not segmented and len(table(OUT)) == 3 * CLASSES
    assert {name for name in before if files().get(name) != before[name]} == {
        *(RECORD, "areas.csv", "overlays/a.jpg", "overlays/deeper/c.jpg")
    }


def test_a_result_stays_while_its_changed_image_cannot_be_read(capsys):
    fewshot(*SEGMENT, OUT)
    before = files()
    Path("in/b.png").write_bytes(b"half")
    assert "1 of 3" in refusal(capsys, *SEGMENT, OUT, "--resume")
    assert files() == before


def test_resuming_needs_no_flags_from_any_folder(cells, segmented, monkeypatch, capsys):
    fewshot(*SEGMENT, OUT, "--tile", 0, "--precision", "float32")
    shutil.copy(cells / "images/007.png", "in/new.png")
    monkeypatch.chdir("in")
    assert f"add --backbone {BACKBONE}" in refusal(capsys, "segment", "--out", "../out", "--resume")
    segmented.clear()
    fewshot("segment", "--out", "../out", "--resume", "--backbone", BACKBONE)
    assert segmented == ["new.png"] and len(table(Path("../out"))) == 4 * CLASSES


def test_the_printed_command_resumes(monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "encode", interrupt)
        message = refusal(capsys, *SEGMENT, "my run;$(x)")
    program, *words = shlex.split(message.rpartition("To go on, run: ")[2])
    fewshot(*words)
    assert program == "fewshot" and len(table(Path("my run;$(x)"))) == 3 * CLASSES


def test_inputs_may_move_and_results_not_named_again_stay(segmented):
    fewshot(*SEGMENT, OUT)
    before = files()
    segmented.clear()
    fewshot(*SEGMENT, OUT, "--resume", "--query", "in/b.png", "--support", Path("support").rename("moved"))
    assert not segmented and files().keys() == before.keys()
    assert sorted(files()["areas.csv"].splitlines()) == sorted(before["areas.csv"].splitlines())
    namesake = shutil.copy("in/b.png", "a.png")
    fewshot(*SEGMENT, OUT, "--resume", "--query", namesake, "--support", "moved")
    assert files()["masks/a.png"] == before["masks/a.png"] and files()["masks/a-2.png"] == before["masks/b.png"]
    segmented.clear()
    fewshot(*SEGMENT, OUT, "--resume", "--query", Path("in").rename("elsewhere"), "--support", "moved")
    assert not segmented and sum(row["image"].startswith("elsewhere") for row in table(OUT)) == 3 * CLASSES


def test_another_model_or_other_supports_are_refused_by_name(cells, capsys):
    for seed in (0, 1):
        model = build_trainable(ModelSettings(method="patnet", backbone=BACKBONE), seed=seed)
        model.checkpoint({}).save(Path(str(seed)))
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


def test_files_that_no_run_wrote_are_never_replaced(cells, capsys):
    labelled = shutil.copytree("support", Path("labelled"))
    (labelled / "areas.csv").write_text("my,measurements\n")
    Path("tabled").mkdir()
    shutil.copy(labelled / "areas.csv", "tabled")
    fewshot(*SEGMENT, OUT)
    shutil.copy("support/masks/000.png", OUT / "masks/new.png")
    shutil.copy("in/b.png", "in/new.png")
    before = files(Path())
    for flag in ("--resume", "--overwrite"):
        for folder in ("labelled", "tabled", OUT):
            assert "did not write" in refusal(capsys, *SEGMENT, folder, flag)
    assert "does not exist" in refusal(capsys, *SEGMENT, OUT, "--overwrite", "--query", "typo")
    assert "not a saved segmenter" in refusal(capsys, *SEGMENT, "new", "--overwrite", "--save", "tabled/areas.csv")
    assert files(Path()) == before


def test_an_edited_table_or_overlay_is_kept_aside(capsys):
    fewshot(*SEGMENT, OUT)
    whole = files()
    for content in (b"my notes", b"more notes"):
        for name in ("areas.csv", "overlays/a.jpg"):
            (OUT / name).write_bytes(content)
        fewshot(*SEGMENT, OUT, "--overwrite")
    kept = {"kept/areas.csv": b"my notes", "kept/overlays/a.jpg": b"my notes"}
    assert files() == whole | kept | {"kept/2-areas.csv": b"more notes", "kept/overlays/2-a.jpg": b"more notes"}
    assert str(OUT / "kept/areas.csv") in capsys.readouterr().err


def as_palette(mask, _):
    return mask


def as_colours(mask, _):
    return mask.convert("RGB")


def as_indices(_, values):
    return Image.fromarray(values)


@pytest.mark.parametrize("flag", ["--resume", "--overwrite"])
@pytest.mark.parametrize("saved", [as_palette, as_colours, as_indices])
def test_an_edited_mask_stays_and_is_what_the_table_and_overlay_show(cells, flag, saved, capsys):
    fewshot(*SEGMENT, OUT)
    before, mask = files(), Image.open(OUT / "masks/a.png")
    second = int(table(OUT)[1]["value"])
    mask.paste(0, (0, 0, 128, 128))
    mask.paste(second, (10, 20, 40, 60))
    saved(mask, np.array(mask)).save(OUT / "masks/a.png")
    edited = files()["masks/a.png"]
    shutil.copy(cells / "images/007.png", "in/a.png")
    fewshot(*SEGMENT, OUT, flag)
    assert files()["masks/a.png"] == edited and files()["overlays/a.jpg"] != before["overlays/a.jpg"]
    assert f"Kept {OUT / 'masks/a.png'}" in capsys.readouterr().err
    rows = [(row["pixels"], row["confidence"]) for row in table(OUT) if row["mask"] == "masks/a.png"]
    assert rows == [("0", ""), ("1200", ""), *[("0", "")] * (len(rows) - 2)]


def test_an_edited_mask_that_cannot_be_read_stays_with_empty_rows(capsys):
    fewshot(*SEGMENT, OUT)
    (OUT / "masks/a.png").write_bytes(b"half saved")
    fewshot(*SEGMENT, OUT, "--overwrite")
    assert files()["masks/a.png"] == b"half saved" and "left empty" in capsys.readouterr().err
    assert {row["pixels"] for row in table(OUT) if row["mask"] == "masks/a.png"} == {""}


def test_a_support_gets_its_own_label():
    shutil.copy("support/images/000.png", "in/copy.png")
    fewshot(*SEGMENT, OUT, "--save", "saved")
    fewshot(*SEGMENT, "again", "--support", "saved")
    for folder in (OUT, Path("again")):
        assert np.array_equal(Image.open(folder / "masks/copy.png"), Image.open("support/masks/000.png"))
        assert {row["confidence"] for row in table(folder) if row["mask"] == "masks/copy.png"} == {""}


def test_a_second_run_into_a_busy_folder_is_refused(capsys):
    with run_folder.open_run_folder(kinds.SEGMENT, OUT):
        for flags in ((), ("--resume",), ("--overwrite",)):
            assert "Another run is using" in refusal(capsys, *SEGMENT, OUT, *flags)
    assert not OUT.exists()


ACTIONS = st.one_of(
    st.tuples(st.just("edit"), st.integers(0, 9)),
    st.tuples(st.just("change image"), st.integers(0, 11)),
    st.tuples(st.just("add folder"), st.integers(0, 11)),
    st.tuples(st.just("remove overlays"), st.just(0)),
    st.tuples(st.sampled_from(["--resume", "--overwrite"]), st.sampled_from(["in", "in/b.png", "in/deeper"])),
    st.tuples(st.sampled_from(["kill --resume", "kill --overwrite"]), st.integers(0, 99)),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(ACTIONS, min_size=4, max_size=8))
def test_no_sequence_of_runs_kills_and_edits_loses_an_edited_mask(cells, actions):
    shutil.rmtree(OUT, ignore_errors=True)
    for folder in Path("in").glob("day*"):
        shutil.rmtree(folder)
    fewshot(*SEGMENT, OUT)
    edits = {}
    for step, (action, choice) in enumerate([("edit", 0), *actions, ("--resume", "in")]):
        if action == "edit":
            masks = sorted(OUT.glob("masks/**/*.png"))
            path = masks[choice % len(masks)]
            mask = Image.open(path)
            mask.paste(1, (0, 0, 128, 5 + step))
            mask.save(path)
            edits[path] = path.read_bytes()
        elif action == "change image":
            shutil.copy(cells / f"images/{choice:03}.png", "in/a.png")
        elif action == "add folder":
            Path(f"in/day{step}").mkdir()
            shutil.copy(cells / f"images/{choice:03}.png", f"in/day{step}/a.png")
        elif action == "remove overlays":
            shutil.rmtree(OUT / "overlays", ignore_errors=True)
        elif action.startswith("kill"):
            states = states_during(*SEGMENT, OUT, action.split()[1])
            restore(states[choice % len(states)])
        else:
            fewshot(*SEGMENT, OUT, action, "--query", choice)
        assert all(path.read_bytes() == content for path, content in edits.items())
    rows = table(OUT)
    assert {OUT / row["mask"] for row in rows} == set(OUT.glob("masks/**/*.png"))
    for row in rows:
        assert int(row["pixels"]) == (np.array(Image.open(OUT / row["mask"])) == int(row["value"])).sum()


def test_without_a_usable_record_nothing_is_replaced(capsys):
    fewshot(*SEGMENT, OUT)
    header, entry, *_ = map(json.loads, files()[RECORD].splitlines())
    for lines, cause in [
        ([], "damaged"),
        ([header | {"version": 3}], "newer fewshot"),
        ([header, [1]], "damaged"),
        ([header, entry | {"file": "../in/a.png"}], "outside its folder"),
        ([header, entry | {"file": "masks/a.png"}], "damaged"),
    ]:
        (OUT / RECORD).write_text("".join(json.dumps(line) + "\n" for line in lines))
        before = files()
        for flag in ("--resume", "--overwrite"):
            assert cause in refusal(capsys, *SEGMENT, OUT, flag)
        assert files() == before and Path("in/a.png").exists()


def test_the_saved_segmenter_of_a_resumed_run_is_its_own(capsys):
    for _ in range(2):
        fewshot(*SEGMENT, OUT, "--resume", "--save", "saved")
    assert "not this run's" in refusal(capsys, *SEGMENT, "other", "--resume", "--save", "saved", "--size", 32)


def test_closed_set_predict_resumes(segmented, capsys):
    classes = ClassTable(("a", "b"), (0, 1), ((0, 0, 0), (9, 9, 9)))
    for seed in (0, 1):
        network = NetworkSettings(method="segformer", backbone="test_resnet", pretrained=False, size=32)
        create_model(network, classes, [0, 1], [], seed)[0].checkpoint({}).save(Path(str(seed)))
    predict = ("closed-set", "predict", "--query", "in", "--out", OUT, "--resume", "--load")
    fewshot(*predict, "0")
    whole = files()
    (OUT / "masks/b.png").unlink()
    assert "another --load" in refusal(capsys, *predict, "1")
    segmented.clear()
    assert "closed-set predict" in refusal(capsys, *SEGMENT, OUT, "--resume")
    fewshot("closed-set", "predict", "--out", OUT, "--resume")
    assert segmented == ["b.png"] and files() == whole

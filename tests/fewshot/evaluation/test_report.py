import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from episodes.dataset import Dataset
from fewshot.checkpoints.tensor_files import read_tensors, write_tensors
from fewshot.evaluation import published
from fewshot.evaluation.counts import COUNTS_FILE, Counts
from fewshot.evaluation.metrics import Scores
from fewshot.evaluation.results import summarise
from fewshot.evaluation.table import format_table
from tests import layouts
from tests.helpers import TINY, fewshot, refusal

EVALUATE = ("evaluate", *TINY, "--score-size", 64, "--cache-gb", 0, "--episodes", 4)
NAMES = ["<script>document.title='run'</script>", "\"><img src=x onerror=alert(1)> it's", "long" * 40]
BROWSER_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
# A frame has the width that it is given, and prefers its element's colour scheme.
FRAME = '<iframe style="width: {}px; border: 0; color-scheme: {}" srcdoc="{}"></iframe>'
PROBE = """<script>onload = () => document.body.textContent = JSON.stringify(Array.from(window, frame => {
  const page = frame.document, all = query => [...page.querySelectorAll(query)];
  const style = frame.getComputedStyle(page.body);
  const width = element => element.getBoundingClientRect().width;
  return {
    text: page.body.innerText,
    colours: [style.color, style.backgroundColor],
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    active: all("script, link, [onerror], [src]:not([src^='data:']), [href]:not([href^='#'])").length,
    pictures: all("img").map(each => each.naturalWidth),
    bars: all(".classes .ours i").map(each => 100 * width(each) / width(each.parentNode)),
  };
}))</script>"""


def rows(folder):
    return json.loads((folder / "results.json").read_text())["results"]


@pytest.fixture(scope="module")
def earlier(cells, tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    fewshot(*EVALUATE, "--datapath", cells, "--runs", 2, "--taps", 1, 2, "--logpath", folder)
    return folder


@pytest.fixture
def browse(tmp_path):
    """What Chromium makes of a page in each (width, colour scheme)."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium on PATH")

    def look(page, *views):
        source = html.escape(page.read_text(encoding="utf-8"))
        frames = tmp_path / "frames.html"
        frames.write_text("<meta charset=utf-8>" + PROBE + "".join(FRAME.format(*v, source) for v in views), "utf-8")
        flags = [*BROWSER_FLAGS, f"--user-data-dir={tmp_path / 'browser'}", *["--no-sandbox"] * (os.geteuid() == 0)]
        done = subprocess.run([browser, *flags, "--dump-dom", frames.as_uri()], capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode(), re.DOTALL)[1]))

    return look


def test_the_page_in_a_browser(browse, cells, tmp_path):
    data = shutil.copytree(cells, tmp_path / "data")
    (data / "classes.txt").write_text("\n".join(["background", *NAMES]))
    for path in list(data.glob("*/*.png")):
        path.rename(path.with_name(os.fsdecode(b"<b>'caf\xe9 ") + path.name))
    first, second = tmp_path / "<i>first", tmp_path / "second"
    fewshot(*EVALUATE, "--datapath", data, "--taps", 1, 2, "--logpath", first)
    fewshot(*EVALUATE, "--datapath", data, "--logpath", second, "--compare", first)

    (row,) = rows(second)
    wide, narrow = browse(second / "report.html", (1200, "light"), (340, "dark"))
    for view in (wide, narrow):
        assert view["active"] == view["overflow"] == 0
        assert view["pictures"] == [224] * 9
        assert view["bars"] == pytest.approx(list(row["per_class"].values()), abs=0.2)
        shown = [*NAMES, "<b>'caf\\udce9 0", "<i>first", "adaptation: none", "Best", "Median", "Worst", "1, 2"]
        shown += [f"± {row['miou_margin']:.2f}", f"{row['all_foreground_miou']:.2f}"]
        shown += [f"this run: {row['comparisons'][0]['miou_gain']:+.2f}"]
        assert [text for text in shown if text not in view["text"]] == []
    light, dark = ([int(re.search(r"\d+", each)[0]) for each in view["colours"]] for view in (wide, narrow))
    assert max(light[0], dark[1]) < 60 and min(light[1], dark[0]) > 200


def test_names_that_are_not_utf8_can_be_printed():
    name = os.fsdecode(b"caf\xe9")
    scores = Scores(np.array([[name, "road"]]), np.ones((1, 2, 2, 2), int))
    row = SimpleNamespace(
        benchmark=name,
        nshot=0,
        runs=[1],
        image_ids=np.array([[name]]),
        adaptation=None,
        notes=["some pixels are ignored"],
    )
    printed = format_table([summarise(row, scores, 1, [])]).encode()
    assert printed.count(b"caf\\udce9") == 3 and b"Notes:" in printed and b"published" not in printed


def test_published_scores_are_comparable_only_under_the_official_protocol(tmp_path, monkeypatch):
    start = (*EVALUATE, "--datapath", layouts.lung_prepared(tmp_path / "data"), "--logpath")
    fewshot(*start, tmp_path / "small")
    page = (tmp_path / "small" / "report.html").read_text(encoding="utf-8")
    assert "PATNet, ResNet-50 <small>adaptation: its TFI" in page and "This run <small>adaptation: none" in page
    assert "66.61" in page and "Published, not comparable" in page and 'class="bar published"' not in page
    notes = ["scored at 64 px, not 400 px", "4 episodes a run, not 1,200", "1 run(s), not 5"]
    assert rows(tmp_path / "small")[0]["notes"][1:] == notes and all(note in page for note in notes)

    for name, value in {"BENCHMARK_SIZE": 64, "USUAL_EPISODES": 4, "RUNS": 1}.items():
        monkeypatch.setattr(published, name, value)
    monkeypatch.setattr("episodes.readers.lung.count_notes", lambda *_: ())
    fewshot(*start, tmp_path / "official")
    page = (tmp_path / "official" / "report.html").read_text(encoding="utf-8")
    assert 'class="bar published"' in page and "not comparable" not in page.lower()


def test_published_scores_and_their_conditions():
    assert published.published_scores("isic", 5)["PATNet, ResNet-50"] == 53.58
    assert published.published_scores("mapillary", 0)["SAN-SAW, ResNet-50"] == 41.86
    assert published.published_scores("isic", 2) == published.published_scores("isic", 0) == {}
    assert published.protocol_notes(Dataset(name="fss", classes=(), samples=()), [2400] * 5, 400, 400) == []
    for benchmark, fold, source, source_fold, expected in [
        ("isic", 4, "pascal", 4, ""),
        ("isic", 1, "pascal", 1, "fold 1 of pascal"),
        ("isic", 4, "custom", 4, "custom data"),
        ("custom", 4, "custom", 4, ""),
        ("pascal", 1, "pascal", 1, ""),
        ("pascal", 2, "pascal", 1, "trained on these classes"),
        ("pascal", 4, None, None, "all 20 classes"),
    ]:
        notes = published.source_notes(benchmark, fold, {"benchmark": source, "fold": source_fold})
        assert len(notes) == bool(expected) and expected in "".join(notes)
    assert published.street_notes("cityscapes", [{"benchmark": "gta5"}]) == published.street_notes("dusk", [{}]) == []
    assert "GTA5" in published.street_notes("cityscapes", [{"benchmark": "gta5"}, {"benchmark": "synthia"}])[0]


def test_a_comparison_is_paired_and_a_finished_run_needs_no_prediction(earlier, cells, tmp_path, capsys, monkeypatch):
    start = (*EVALUATE, "--datapath", cells, "--runs", 2, "--logpath", tmp_path)
    fewshot(*start)
    (alone,), (theirs,) = rows(tmp_path), rows(earlier)
    monkeypatch.setattr("hypercorr.backbone.Backbone.__call__", None)
    fewshot(*start, "--resume", "--compare", earlier)
    (row,) = rows(tmp_path)
    assert row | {"comparisons": []} == alone

    (listed,) = json.loads((tmp_path / "episodes.json").read_text())["sets"]
    classes = np.array([episode["class"] for run in listed["runs"] for episode in run])
    images = np.array([[episode["query"], *episode["supports"]] for run in listed["runs"] for episode in run])
    now, then = (Scores(classes, Counts.read(each).tallies[0].counts.numpy(), images) for each in (tmp_path, earlier))
    gain, margin = row["miou"] - theirs["miou"], now.margin(against=then)
    assert gain != 0 < margin
    expected = {"logpath": str(earlier), "miou_gain": gain, "miou_gain_margin": margin}
    assert row["comparisons"] == [expected | {key: theirs[key] for key in ("adaptation", "miou", "per_class")}]
    assert f"{gain:+.2f} ± {margin:.2f}" in capsys.readouterr().out


def test_counts_of_version_1_can_be_compared_with(tmp_path):
    formats = Path(__file__).parents[2] / "formats"
    shutil.copy(formats / "counts-1.safetensors", tmp_path / COUNTS_FILE)
    episodes = ("--datapath", formats / "store-1.h5", "--replay", formats / "episodes-1.json")
    fewshot(*EVALUATE, *episodes, "--logpath", tmp_path / "out", "--compare", tmp_path)
    assert rows(tmp_path / "out")[0]["comparisons"][0]["miou"] == pytest.approx(91.20, abs=0.01)


def test_other_episodes_are_refused_before_any_work(earlier, cells, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("fewshot.evaluation.command.score_episodes", None)
    start = (*EVALUATE, "--datapath", cells, "--runs", 2, "--logpath", tmp_path / "out", "--compare")
    for flags, message in [
        (("--seed", 5), "custom 1-shot has other episodes"),
        (("--episodes", 3), "has 2 x 4 episodes, not 2 x 3"),
        (("--nshot", 1, 2), "has no custom 2-shot"),
        (("--score-size", 96), "scored at 64 px, not at 96 px. Give --score-size 64"),
        (("--logpath", earlier, "--overwrite"), "own --logpath"),
    ]:
        said = refusal(capsys, *start, earlier, *flags)
        assert message in said and str(earlier) in said

    path = shutil.copytree(earlier, tmp_path / "copy") / COUNTS_FILE
    tensors, header = read_tensors(earlier / COUNTS_FILE)
    for other_tensors, other_header, message in [
        ({name: value[:3] for name, value in tensors.items()}, {}, "not finished"),
        ({"counts.0": tensors["counts.0"][:, 0]}, {}, "damaged"),
        ({}, {"tallies": [header["tallies"][0] | {"runs": "many"}]}, "damaged"),
        ({}, {"format": "fewshot checkpoint"}, "not an evaluation's"),
        ({}, {"version": 3}, "newer fewshot"),
    ]:
        write_tensors(path, tensors | other_tensors, header | other_header)
        assert message in refusal(capsys, *start, path.parent)
    path.write_bytes(path.read_bytes()[:-9])
    assert "damaged" in refusal(capsys, *start, path.parent)
    path.unlink()
    assert "no counts.safetensors to compare" in refusal(capsys, *start, path.parent)
    assert not (tmp_path / "out").exists()


def test_other_masks_under_the_same_names_are_not_compared(earlier, cells, tmp_path, capsys):
    data = shutil.copytree(cells, tmp_path / "data")
    for path in (data / "masks").iterdir():
        mask = np.array(Image.open(path))
        mask[::2] = 0
        Image.fromarray(mask).save(path)
    flags = ("--datapath", data, "--runs", 2, "--logpath", tmp_path / "out", "--compare", earlier)
    assert "custom 1-shot had other masks" in refusal(capsys, *EVALUATE, *flags)
    assert rows(tmp_path / "out")[0]["comparisons"] == []

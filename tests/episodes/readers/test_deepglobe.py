import numpy as np
import pytest

from episodes.catalog import open_dataset
from episodes.errors import InputError
from episodes.readers import deepglobe_tiles
from tests import layouts


@pytest.fixture
def decoded(monkeypatch, tmp_path):
    """The names of the scene files that get decoded, starting from an empty cache."""
    names, read_image = [], deepglobe_tiles.read_image
    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setattr(deepglobe_tiles, "read_image", lambda path: names.append(path.name) or read_image(path))
    return names


def write_scene(folder, patches):
    """Forest, with runs of other colours in the top row of 50×50 tiles; 4.8% of a tile is 120 pixels."""
    mask = np.full((300, 300, 3), (10, 240, 0), np.uint8)
    for column, runs in enumerate(patches):
        tile, start = mask[:50, 50 * column : 50 * column + 50], 0
        for colour, count in runs:
            tile[np.unravel_index(range(start, start + count), (50, 50))] = colour
            start += count
    layouts.save(folder / "7_mask.png", mask)
    layouts.save(folder / "7_sat.jpg", mask)


def test_the_tile_rule(tmp_path):
    water, unknown = (127, 0, 128), (0, 0, 0)
    write_scene(tmp_path, [[(water, 121)], [(water, 120)], [(water, 900), (unknown, 5)], [(unknown, 500)]])
    wet, patchy = open_dataset("deepglobe", tmp_path).samples
    assert (wet.id, wet.classes, patchy.id, patchy.classes) == ("7_00", ("forest", "water"), "7_03", ("forest",))
    assert np.bincount(wet.read(None)[1].ravel()).tolist() == [0, 2379, 121]
    assert np.bincount(patchy.read(None)[1].ravel()).tolist() == [500, 2000]


def test_each_file_is_decoded_once(tmp_path, decoded):
    layouts.deepglobe_download(tmp_path)
    open_dataset("deepglobe", tmp_path)
    samples = open_dataset("deepglobe", tmp_path).samples
    for index in np.random.default_rng(0).permutation(len(samples)):
        samples[index].read(16)
    assert sorted(decoded) == ["119_mask.png", "119_sat.jpg", "2774_mask.png", "2774_sat.jpg"]


def test_the_remembered_index_is_never_stale_or_fatal(tmp_path, decoded, monkeypatch):
    def ids():
        return [sample.id for sample in open_dataset("deepglobe", tmp_path).samples]

    write_scene(tmp_path, [[((0, 0, 255), 500)]])
    assert ids() == ["7_00"]
    write_scene(tmp_path, [[], [((0, 0, 255), 500)]])
    assert ids() == ["7_01"]
    for index in tmp_path.glob(".cache/*/*.zip"):
        index.write_bytes(index.read_bytes()[:40])
    assert ids() == ["7_01"]
    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "7_sat.jpg"))
    assert ids() == ["7_01"]


def test_a_scene_of_another_size_names_both_files(tmp_path):
    write_scene(tmp_path, [[((0, 0, 255), 500)]])
    layouts.save(tmp_path / "7_sat.jpg", layouts.box(0))
    with pytest.raises(InputError, match=r"7_mask\.png is 300×300 .*7_sat\.jpg is 64×48"):
        open_dataset("deepglobe", tmp_path).samples[0].read(None)


def test_renumbered_tiles_that_only_share_a_name_stay_apart(tmp_path):
    for number in (1, 2):
        layouts.save(tmp_path / f"{number}/test/origin/0.jpg", layouts.box(number) * 200)
        layouts.save(tmp_path / f"{number}/test/groundtruth/0.png", layouts.box(number) * 255)
    samples = open_dataset("deepglobe", tmp_path).samples
    assert [(s.id, s.classes) for s in samples] == [("agriculture/0", ("agriculture",)), ("urban/0", ("urban",))]

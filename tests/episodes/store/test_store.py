import json
import multiprocessing
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from episodes.catalog import find_benchmarks, find_source, open_dataset
from episodes.dataset import Dataset
from episodes.errors import InputError
from episodes.label_options import LabelOptions
from episodes.store import pack
from tests import layouts

SIZE = 24


@pytest.fixture
def root(tmp_path):
    return layouts.lung_prepared(tmp_path / "data")


@pytest.fixture
def store(root, tmp_path):
    pack("lung", root, tmp_path / "packed/lung.h5", SIZE)
    return tmp_path / "packed/lung.h5"


def custom_with_splits(root):
    layouts.custom(root / "train", 8)
    layouts.save(layouts.custom(root / "test", 2) / "masks/000.png", layouts.box(3) * 255)
    return root


@pytest.mark.parametrize(
    ("benchmark", "write", "images"),
    [
        ("pascal", layouts.pascal_download, 120),
        ("fss", layouts.fss_download, 47),
        ("deepglobe", layouts.deepglobe_download, 24),
        ("deepglobe", layouts.deepglobe_prepared, 24),
        ("isic", layouts.isic_prepared, 18),
        ("lung", layouts.lung_download, 8),
        ("custom", layouts.custom, 12),
        ("custom", custom_with_splits, 10),
    ],
)
def test_serves_every_split_and_fold_as_the_folder_does(tmp_path, benchmark, write, images):
    root, out = write(tmp_path / "data"), tmp_path / "data.h5"
    pack(benchmark, root, out, SIZE)
    for split, fold, expected in find_source(benchmark, root).open_all():
        assert isinstance(expected, Dataset)
        stored = open_dataset(benchmark, out, split, fold)
        assert replace(stored, samples=()) == replace(expected, samples=(), stored_size=SIZE)
        assert [(s.id, s.classes) for s in stored.samples] == [(s.id, s.classes) for s in expected.samples]
        step = 5 if benchmark == "pascal" else 1
        for ours, theirs in zip(stored.samples[::step], expected.samples[::step], strict=True):
            np.testing.assert_equal(ours.read(SIZE), theirs.read(SIZE))
    with h5py.File(out) as file:
        assert file["images"].shape == (images, SIZE, SIZE, 3)


def test_version_1_stays_readable():
    dataset = open_dataset("lung", Path(__file__).with_name("store_v1.h5"))
    image, labels = dataset.samples[0].read(None)
    assert (len(dataset.samples), dataset.samples[0].id, dataset.stored_size) == (8, "CHNCXR_0003_1", 8)
    assert (labels.sum(), image[0, 0].tolist()) == (16, [20, 20, 20])


def test_other_sizes_are_resized(store):
    sample = open_dataset("lung", store).samples[0]
    image, labels = sample.read(2 * SIZE)
    assert image.shape == (2 * SIZE, 2 * SIZE, 3)
    np.testing.assert_array_equal(labels[::2, ::2], sample.read(None)[1])


def test_missing_splits_keep_their_reasons(tmp_path, store):
    with pytest.raises(InputError, match="target domain"):
        open_dataset("lung", store, "train")
    layouts.save_lines(layouts.fss_prepared(tmp_path) / "splits/fss/val.txt", ["absent"])
    pack("fss", tmp_path, tmp_path / "fss.h5", SIZE)
    with pytest.raises(InputError, match=r"when it was packed: .* no labelled image for the val split"):
        open_dataset("fss", tmp_path / "fss.h5", "val")


def test_a_folder_of_packed_files_is_a_datapath(store, root):
    (store.parent / "weights.h5").write_bytes(b"something else")
    assert find_benchmarks(store.parent) == find_benchmarks(store) == ["lung"]
    assert open_dataset("lung", store.parent).stored_size == SIZE
    with pytest.raises(InputError, match="holds lung, not isic"):
        open_dataset("isic", store)
    with pytest.raises(InputError, match=r"(?s)holds no isic data.*weights\.h5 is truncated"):
        open_dataset("isic", store.parent)
    shutil.copy(store, store.with_name("copy.h5"))
    with pytest.raises(InputError, match="each hold lung"):
        open_dataset("lung", store.parent)


def test_the_originals_are_read_and_packed_though_a_packed_file_is_beside_them(root):
    pack("lung", root, root / "lung.h5", 4)
    assert [open_dataset("lung", path).stored_size for path in (root, root / "lung.h5")] == [None, 4]
    pack("lung", root, root / "lung.h5", SIZE, overwrite=True)
    original = open_dataset("lung", root / "LungSegmentation").samples[0]
    np.testing.assert_equal(open_dataset("lung", root / "lung.h5").samples[0].read(None), original.read(SIZE))


@pytest.mark.parametrize(
    ("option", "value"),
    [("ignore_index", 7), ("background", "black"), ("mask_values", "objects"), ("unannotated_as_background", True)],
)
def test_other_label_options_are_refused(tmp_path, option, value):
    root, options = layouts.custom(tmp_path / "data"), LabelOptions(**{option: value})
    pack("custom", root, tmp_path / "plain.h5", SIZE)
    with pytest.raises(InputError, match=rf"packed with {option} \w+, not {value}"):
        open_dataset("custom", tmp_path / "plain.h5", options=options)
    pack("custom", root, tmp_path / "told.h5", SIZE, options=options)
    for asked in (options, LabelOptions()):
        assert len(open_dataset("custom", tmp_path / "told.h5", options=asked).samples) == 12


def test_images_that_show_no_class_are_packed(tmp_path):
    root = layouts.custom(tmp_path / "data")
    layouts.save(root / "masks/000.png", layouts.box(0) * 0)
    pack("custom", root, tmp_path / "mine.h5", SIZE)
    for datapath in (root, tmp_path / "mine.h5"):
        for split in ("train", "test"):
            empty = open_dataset("custom", datapath, split).samples[0]
            assert (empty.id, empty.classes, empty.read(SIZE)[1].any()) == ("000", (), False)


def test_never_overwrites_unasked_nor_with_half_a_file(store, root):
    before = store.read_bytes()
    with pytest.raises(InputError, match=r"lung\.h5 exists"):
        pack("lung", root, store, 8)
    (root / "LungSegmentation/CXR_png/MCUCXR_0002_0.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"MCUCXR_0002_0\.png"):
        pack("lung", root, store, 8, overwrite=True)
    assert list(store.parent.iterdir()) == [store]
    assert store.read_bytes() == before


def test_says_what_it_takes_and_refuses_a_full_disk(root, tmp_path, monkeypatch, capsys):
    pack("lung", root, tmp_path / "a.h5", 250)
    assert "8 images at 250×250 take 2.0 MB" in capsys.readouterr().err
    assert (tmp_path / "a.h5").stat().st_size == pytest.approx(2e6, rel=0.01)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1e6))
    with pytest.raises(InputError, match=r"take 2\.0 MB, but .* has 1\.0 MB free"):
        pack("lung", root, tmp_path / "new/b.h5", 250)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("name", "size", "message"), [("a.zip", 8, r"ends in \.h5"), ("a.h5", 0, "size must be")])
def test_bad_arguments(root, name, size, message):
    with pytest.raises(InputError, match=message):
        pack("lung", root, root / name, size)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(store, kept):
    store.write_bytes(store.read_bytes()[: int(kept * store.stat().st_size)])
    with pytest.raises(InputError, match=r"lung\.h5 is truncated"):
        open_dataset("lung", store)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"version": 3}, "newer fewshot"),
        ({"format": "keras"}, "not one that"),
        ({"version": np.inf}, "damaged"),
        ({"benchmark": "../up"}, "benchmark is unknown"),
    ],
)
def test_newer_and_foreign_files_are_refused(store, attributes, message):
    with h5py.File(store, "r+") as file:
        file.attrs.update(attributes)
    with pytest.raises(InputError, match=message):
        open_dataset("lung", store)


def test_a_bad_index_is_refused(store):
    with h5py.File(store) as file:
        whole = json.loads(file["index"][()].tobytes())
    ((key, view),), (row, *rows) = whole["views"].items(), whole["rows"]
    for change, message in [
        ({"folds": []}, "splits and folds"),
        ({"splits": ["all"]}, "splits"),
        ({"rows": [row | {"id": 1}, *rows]}, r"rows\[0\]\.id"),
        ({"rows": [rows[0], *rows]}, "one id"),
        ({"rows": [row | {"classes": list(map(str, range(300)))}, *rows]}, "length <= 254"),
        ({"views": {key: view | {"rows": [0, -1]}}}, "not there"),
        ({"views": {key: view | {"notes": [[]]}}}, "notes"),
    ]:
        with h5py.File(store, "r+") as file:
            del file["index"]
            file["index"] = np.frombuffer(json.dumps(whole | change).encode(), np.uint8)
        with pytest.raises(InputError, match=rf"lung\.h5.*{message}"):
            open_dataset("lung", store)


@pytest.mark.parametrize("link", ["external link", "external storage", "virtual"])
def test_links_to_other_files_are_not_followed(store, link):
    other, shape = str(shutil.copy(store, store.with_suffix(".other"))), (8, SIZE, SIZE, 3)
    with h5py.File(store, "r+") as file:
        del file["images"]
        if link == "external link":
            file["images"] = h5py.ExternalLink(other, "images")
        elif link == "external storage":
            file.create_dataset("images", shape, np.uint8, external=other)
        else:
            layout = h5py.VirtualLayout(shape, np.uint8)
            layout[:] = h5py.VirtualSource(other, "images", shape)
            file.create_virtual_dataset("images", layout)
    with pytest.raises(InputError, match="images is missing or links elsewhere"):
        open_dataset("lung", store)


def test_changed_pixels_are_never_served(store):
    first, second, *_ = open_dataset("lung", store).samples
    with h5py.File(store, "r+") as file:
        file["labels"][0, 0, 0] ^= 1
    second.read(None)
    with pytest.raises(InputError, match="damaged at CHNCXR_0003_1"):
        first.read(None)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_forked_workers_and_two_readers(store):
    samples, read = open_dataset("lung", store).samples * 4, methodcaller("read", None)
    expected = [*map(read, open_dataset("lung", store).samples * 4)]
    with multiprocessing.get_context("fork").Pool(2) as workers, ThreadPoolExecutor(4) as threads:
        forked = workers.map_async(read, samples)
        np.testing.assert_equal(list(threads.map(read, samples)), expected)
        np.testing.assert_equal(forked.get(timeout=20), expected)

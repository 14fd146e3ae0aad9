import subprocess
import sys

import pytest

from episodes.catalog import CDFSS, find_benchmarks, open_dataset
from episodes.errors import InputError
from episodes.files import locate
from episodes.store import pack
from tests import layouts


def test_finds_what_is_there(tmp_path):
    assert find_benchmarks(tmp_path) == find_benchmarks(tmp_path / "absent") == []
    layouts.all_benchmarks(tmp_path / "downloads")
    assert find_benchmarks(tmp_path) == ["pascal", *CDFSS]
    assert find_benchmarks(tmp_path / "downloads/Lung Segmentation") == ["lung"]


def test_original_files_come_before_a_pack_that_is_not_named(tmp_path):
    layouts.lung_prepared(tmp_path)
    pack("lung", tmp_path, tmp_path / "lung.h5", 4)
    assert open_dataset("lung", tmp_path).stored_size is None
    assert open_dataset("lung", tmp_path / "lung.h5").stored_size == 4


def test_a_path_inside_a_data_set_is_told_its_folder(tmp_path):
    layouts.all_benchmarks(tmp_path)
    with pytest.raises(InputError, match=r"masks holds no lung data\. Did you mean \S*Lung Segmentation\?"):
        open_dataset("lung", tmp_path / "Lung Segmentation/masks")


def test_a_linked_folder_finds_the_lists_beside_the_link_or_its_target(tmp_path):
    layouts.isic_prepared(tmp_path / "disk")
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/skin").symlink_to(tmp_path / "disk/ISIC")
    assert open_dataset("isic", tmp_path / "datasets").classes == layouts.ISIC_CLASSES


def test_the_search_is_bounded(tmp_path, monkeypatch):
    layouts.lung_prepared(tmp_path / "a/b/c/d")
    layouts.lung_prepared(tmp_path / ".trash")
    assert (find_benchmarks(tmp_path), find_benchmarks(tmp_path / "a")) == ([], ["lung"])
    (tmp_path / "loop").symlink_to(tmp_path)
    monkeypatch.setattr(locate, "MAX_FOLDERS", 5)
    assert len(list(locate.nearby_folders(tmp_path))) == 5


def test_an_unknown_name_lists_the_known(tmp_path):
    with pytest.raises(InputError, match=r"'xray'.*pascal, deepglobe, isic, lung, fss, custom"):
        open_dataset("xray", tmp_path)


@pytest.mark.parametrize(
    ("benchmark", "layout"), [("pascal", "VOCdevkit/VOC2012"), ("lung", "CXR_png/<id>.png"), ("custom", "images/")]
)
def test_a_wrong_folder_shows_the_layout(tmp_path, benchmark, layout):
    for folder, complaint in ((tmp_path, f"holds no {benchmark} data"), (tmp_path / "typo", "does not exist")):
        with pytest.raises(InputError, match=rf"(?s){folder} {complaint}.*{layout}"):
            open_dataset(benchmark, folder)


@pytest.mark.parametrize("benchmark", ["deepglobe", "isic", "lung"])
def test_target_domains_cannot_be_trained_on(tmp_path, benchmark):
    layouts.LAYOUTS[benchmark]["download"](tmp_path)
    for split in ("train", "val"):
        with pytest.raises(InputError, match=r'target domain.*benchmark="custom"'):
            open_dataset(benchmark, tmp_path, split)
    assert open_dataset(benchmark, tmp_path, fold=0).samples


def test_importing_is_light():
    code = "import sys, episodes.check; print({'torch', 'h5py', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

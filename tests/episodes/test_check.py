import pytest

from episodes.check import check
from episodes.errors import InputError
from episodes.store import pack
from tests import layouts
from tests.episodes.annotations.files import PICTURE, stripes, write


def test_says_how_the_labels_of_custom_data_were_read(tmp_path):
    masks = {"masks/a.png": stripes(0, 1, 2, 255), "masks/b.png": stripes(0, 1)}
    write(tmp_path, masks | {"images/a.png": PICTURE, "images/b.png": PICTURE, "classes.txt": "bg\nseed\nhusk"})
    lines = str(check(tmp_path)).splitlines()
    assert lines[lines.index("  the labels were read as:") + 1 :][:4] == [
        "    seed: 37.5% of the pixels",
        "    husk: 12.5% of the pixels",
        "    background: 37.5% of the pixels",
        "    ignored: 12.5% of the pixels",
    ]


def test_says_what_it_found_and_skipped(tmp_path):
    report = check(layouts.lung_prepared(tmp_path))
    assert report.ok
    assert str(report).splitlines() == [
        f"lung: {tmp_path / 'LungSegmentation'} (CXR_png and masks)",
        "  test: 8 images, 1 class",
        "    lung 8",
        "    not comparable with published scores: 8 images with a mask, where the benchmark has 704",
        "    skipped 1, an image with no mask: CXR_png/CHNCXR_0008_1.png",
        "  ok: every image and mask was decoded",
    ]


def test_covers_every_data_set_and_split(tmp_path):
    report = check(layouts.all_benchmarks(tmp_path))
    assert report.ok
    assert [len(findings.splits) for findings in report.datasets] == [3, 1, 1, 1, 3]
    assert "(download, with SBD)" in str(report)


def test_finds_every_bad_pair(tmp_path):
    folder = layouts.lung_prepared(tmp_path) / "LungSegmentation"
    image = folder / "CXR_png/CHNCXR_0003_1.png"
    image.write_bytes(image.read_bytes()[:100])
    layouts.save(folder / "masks/CHNCXR_0004_1_mask.png", layouts.box(0, 10, 10))
    layouts.save(folder / "masks/CHNCXR_0005_1_mask.png", layouts.box(0) * 0)
    report = check(tmp_path)
    assert not report.ok
    truncated, mismatched = report.datasets[0].problems
    assert "CHNCXR_0003_1.png is truncated" in truncated
    assert "CHNCXR_0004_1_mask.png is 10×10" in mismatched
    assert "masks that lack their class (1): CHNCXR_0005_1 (lung)" in str(report)


def test_long_lists_are_abbreviated(tmp_path):
    assert "2008_000044 and 15 more" in " ".join(str(check(layouts.pascal_download(tmp_path, sbd=False))).split())


def test_a_missing_split_is_no_failure_but_a_bad_list_is(tmp_path):
    layouts.save_lines(layouts.fss_prepared(tmp_path) / "splits/fss/val.txt", ["absent"])
    assert check(tmp_path).ok
    assert "val: none." in str(check(tmp_path))
    (tmp_path / "splits/fss/trn.txt").write_bytes(b"\xff\xfe")
    assert not check(tmp_path).ok


def test_what_is_asked_for_must_be_there(tmp_path):
    with pytest.raises(InputError, match=r"(?s)holds no data set.*VOCdevkit.*CXR_png.*LabelMe"):
        check(tmp_path)
    report = check(layouts.lung_prepared(tmp_path), ["lung", "isic"])
    assert [bool(findings.problems) for findings in report.datasets] == [False, True]


def test_checks_a_packed_file(tmp_path):
    pack("lung", layouts.lung_prepared(tmp_path), tmp_path / "lung.h5", size=16)
    assert "lung.h5 (packed at 16×16)" in str(check(tmp_path / "lung.h5"))

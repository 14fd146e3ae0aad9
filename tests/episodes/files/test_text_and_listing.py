import pytest

from episodes.errors import InputError
from episodes.files.listing import image_files, name_key, natural
from episodes.files.locate import list_folder, list_folders_above
from episodes.files.text import read_json, read_lines
from episodes.readers.isic_classes import read_class_table


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_lines_read_alike_however_saved(tmp_path, end, encoding):
    (tmp_path / "a.txt").write_bytes(end.join(["# mine", "café ", "", " dog", ""]).encode(encoding))
    assert read_lines(tmp_path / "a.txt") == ["café", "dog"]


@pytest.mark.parametrize(
    ("content", "message"), [("café".encode("cp1252"), "not UTF-8"), (b"BM6f\0\0", "not UTF-8"), (b"\n", "empty")]
)
def test_other_encodings_and_empty_lists_are_refused(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.txt is {message}"):
        read_lines(tmp_path / "a.txt")


def test_json_that_is_nested_endlessly_is_refused(tmp_path):
    (tmp_path / "a.json").write_text("[" * 10**5)
    with pytest.raises(InputError, match=r"a\.json is not valid JSON"):
        read_json(tmp_path / "a.json")


def test_a_class_table_may_be_in_windows_own_encoding_or_in_wide_letters(tmp_path):
    for content in ("Lésions\nISIC_01;Nevus.".encode("cp1252"), "ISIC_01,\uff4eevus".encode("utf-16")):
        (tmp_path / "a.csv").write_bytes(content)
        assert read_class_table(tmp_path / "a.csv") == {"ISIC_01": "nevus"}


def test_bad_json_and_missing_files_are_named(tmp_path):
    (tmp_path / "a.json").write_text('{\n"a": }')
    with pytest.raises(InputError, match=r"a\.json.*line 2"):
        read_json(tmp_path / "a.json")
    with pytest.raises(InputError, match=r"b\.json"):
        read_json(tmp_path / "b.json")


def test_listing_leaves_out_litter_and_survives_link_loops(tmp_path):
    litter = [".DS_Store", "._a.jpg", "__MACOSX/a.jpg", ".cache/a.jpg", "notes.txt"]
    for name in ["b.PNG", "a.jpg", "sub/ü.Tiff", "folder.png/c.dcm", *litter]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert [path.name for path in image_files(tmp_path)] == ["a.jpg", "b.PNG"]
    assert [path.name for path in image_files(tmp_path, recursive=True)] == ["a.jpg", "b.PNG", "c.dcm", "ü.Tiff"]


def test_a_link_to_itself_is_listed_and_hides_nothing(tmp_path):
    (tmp_path / "loop.png").symlink_to("loop.png")
    (tmp_path / "images").mkdir()
    assert image_files(tmp_path, recursive=True) == [tmp_path / "loop.png"]
    assert (list_folder(tmp_path).folders, list_folder(tmp_path).files) == (("images",), ("loop.png",))
    assert list_folders_above(tmp_path / "loop.png", 1) == [tmp_path / "loop.png", tmp_path]


def test_photos_that_cannot_be_read_are_listed_unless_they_were_converted(tmp_path):
    for name in ("IMG_1.HEIC", "IMG_2.HEIC", "img_2.jpg"):
        (tmp_path / name).touch()
    assert [path.name for path in image_files(tmp_path)] == ["IMG_1.HEIC", "img_2.jpg"]


def test_name_keys():
    assert name_key("Cafe\u0301") == name_key("caf\u00e9")
    assert sorted(["a10", "A2", "1"], key=natural) == ["1", "A2", "a10"]

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from fewshot.models.feature_cache import FeatureCache
from tests.helpers import pictures

ENTRY = 3 * 32 * 32 * 4


class Extractor:
    calls = 0

    def __call__(self, images):
        self.calls += len(images)
        return [images.float()]


def use(folder, images, limit=10**8, fingerprint="a"):
    """Read the images through a new cache, check the features, and return how many had to be computed."""
    extract = Extractor()
    assert torch.equal(FeatureCache(folder, fingerprint, limit, len(images))(images, extract)[0], images.float())
    return extract.calls


def taken(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_an_image_is_paid_for_once_per_content_size_and_backbone(tmp_path, capsys):
    images = pictures(3, 32, 32)
    assert use(tmp_path, images[[0, 1, 0, 2]]) == 3
    assert "4 images take about" in capsys.readouterr().err
    assert use(tmp_path, images) == 0
    assert use(tmp_path, images, fingerprint="b") == 3
    assert use(tmp_path, images.permute(0, 2, 3, 1).reshape(3, 16, 64, 3).permute(0, 3, 1, 2)) == 3
    images[1, 0, 0, 0] ^= 1
    assert use(tmp_path, images) == 1


def test_the_limit_holds_and_old_entries_make_room(tmp_path):
    limit, images = int(4.5 * ENTRY), pictures(10, 32, 32)
    assert use(tmp_path, torch.cat([images, images]), limit) == 16
    (tmp_path / ".killed.partial").write_bytes(bytes(100))
    (tmp_path / "notes.txt").touch()
    for path in tmp_path.iterdir():
        os.utime(path, (0, time.time() - (900 if path.suffix == ".partial" else 60)))
    assert use(tmp_path, images[[8, 9, 8, 9]], limit) == 2
    assert taken(tmp_path) <= limit
    assert {path.suffix for path in tmp_path.iterdir()} == {".features", ".txt"}


def test_a_damaged_entry_is_computed_again(tmp_path):
    use(tmp_path, pictures(1, 32, 32))
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:500])
    assert [use(tmp_path, pictures(1, 32, 32)) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_no_entry(tmp_path, monkeypatch, failure):
    def half_write(path, _):
        with path.open("wb") as file:
            file.write(b"half")
        raise failure

    monkeypatch.setattr(Path, "write_bytes", half_write)
    if isinstance(failure, OSError):
        assert use(tmp_path, pictures(2, 32, 32)) == 2
    else:
        with pytest.raises(KeyboardInterrupt):
            use(tmp_path, pictures(2, 32, 32))
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_folder_whose_name_is_not_utf8_serves_too(tmp_path):
    assert [use(tmp_path / os.fsdecode(b"caf\xe9"), pictures(1, 32, 32)) for _ in range(2)] == [1, 0]


def test_runs_share_a_folder(tmp_path):
    images = pictures(30, 32, 32)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: use(tmp_path, images), range(3)))
    assert len(list(tmp_path.iterdir())) == 30
    assert use(tmp_path, images) == 0

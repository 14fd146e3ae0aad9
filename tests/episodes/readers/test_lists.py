import hashlib
import io
import urllib.error
import urllib.request

import pytest

from episodes.errors import InputError
from episodes.readers import fss, isic, lists, pascal

CONTENT = b"bus\nswan\n"
LIST = lists.OfficialList("splits/fss/test.txt", hashlib.sha256(CONTENT).hexdigest(), "0")


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Stand in for the network: answer with the given bytes or error, and record what was asked."""

    def install(answer):
        def urlopen(url, timeout):
            asked.append(url)
            if isinstance(answer, Exception):
                raise answer
            return io.BytesIO(answer)

        asked = []
        monkeypatch.setattr(urllib.request, "urlopen", urlopen)
        monkeypatch.delenv("FEWSHOT_OFFLINE")
        return asked

    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "cache"))
    lists.download.cache_clear()
    yield install
    lists.download.cache_clear()


def test_a_list_is_downloaded_once(serve, tmp_path):
    asked = serve(CONTENT)
    assert LIST.find(tmp_path).read_bytes() == CONTENT
    lists.download.cache_clear()
    assert LIST.find(tmp_path) == tmp_path / "cache/splits/fss/test.txt"
    assert asked == [f"{lists.ADDRESS}/splits/fss/test.txt"]


def test_a_damaged_download_in_the_cache_is_replaced(serve, tmp_path):
    serve(CONTENT)
    LIST.find(tmp_path).write_bytes(b"bus\n")
    assert LIST.find(tmp_path).read_bytes() == CONTENT


@pytest.mark.parametrize("answer", [b"<html>Log in to the hotel's wifi", urllib.error.URLError("down"), TimeoutError()])
def test_a_failed_download_leaves_nothing_and_is_not_repeated(serve, tmp_path, answer):
    asked = serve(answer)
    assert LIST.find(tmp_path) is LIST.find(tmp_path) is None
    assert len(asked) == 1
    assert not (tmp_path / "cache").exists()


def test_nothing_is_asked_for_a_list_beside_the_data_or_when_offline(serve, tmp_path, monkeypatch):
    asked = serve(CONTENT)
    (tmp_path / "mine.txt").write_text("bus")
    assert LIST.find(tmp_path / "a/b", aliases=["mine.txt"]) == tmp_path / "mine.txt"
    monkeypatch.setenv("FEWSHOT_OFFLINE", "1")
    assert LIST.find(tmp_path) is None
    assert asked == []


def test_checksums_are_those_of_the_official_lists(shared):
    for official in (*pascal.PAIR_LISTS.values(), *fss.CLASS_LISTS.values(), isic.CLASS_LIST):
        path = shared / "data/splits" / official.name
        assert hashlib.sha256(path.read_bytes()).hexdigest() == official.sha256
        entries = [entry for entry in lists.read_entries(path) if entry != "ID,Class"]
        assert official.notes(reversed(entries)) == ()
        assert official.notes(entries[1:]) == (f"the list {official.name} is not the official one",)


def test_an_unwritable_cache_is_named(serve, tmp_path):
    serve(CONTENT)
    (tmp_path / "cache").write_text("")
    with pytest.raises(InputError, match="Set FEWSHOT_CACHE"):
        LIST.find(tmp_path)

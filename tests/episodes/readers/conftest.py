import pytest

from tests import layouts


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("FEWSHOT_OFFLINE", "1")


@pytest.fixture(scope="session")
def roots(tmp_path_factory):
    """All five data sets in each layout. Tests only read them."""
    return {name: layouts.all_benchmarks(tmp_path_factory.mktemp(name), name) for name in ("download", "prepared")}

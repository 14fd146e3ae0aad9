import os
from pathlib import Path

import pytest
from hypothesis import settings

from episodes.synthetic import write_domain
from tests.helpers import TINY, fewshot

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real samples and golden values beside the checkout."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs the ../shared folder")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's own cache, and from downloading lists."""
    os.environ["FEWSHOT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["FEWSHOT_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_domain("shapes", tmp_path_factory.mktemp("shapes"), 60)


@pytest.fixture(scope="session")
def cells(tmp_path_factory):
    return write_domain("cells", tmp_path_factory.mktemp("cells"), 12)


@pytest.fixture(scope="session")
def checkpoint(shapes, tmp_path_factory):
    """A PATNet on the tests' own backbone, trained for long enough to segment."""
    folder = tmp_path_factory.mktemp("trained")
    # At the default rate, these steps leave it so near the scores that tests ask for that rounding decides.
    schedule = ("--steps", 160, "--bsz", 4, "--lr", 0.003, "--no-augment")
    fewshot("train", *TINY, "--datapath", shapes, "--logpath", folder, *schedule)
    return folder / "best.safetensors"

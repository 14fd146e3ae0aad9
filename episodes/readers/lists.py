"""The benchmark's lists. They are other people's files: found beside the data, or else downloaded."""

import functools
import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from episodes.errors import InputError
from episodes.files.atomic import atomic_write
from episodes.files.cache_folder import cache_folder
from episodes.files.locate import MAX_DEPTH, list_folders_above
from episodes.files.text import read_lines

ADDRESS = "https://raw.githubusercontent.com/slei109/PATNet/0155c5fe9212f46ce98c6c32c495008e92bb4795/data"
TIMEOUT_SECONDS = 5
MAX_BYTES = 1 << 20


@dataclass(frozen=True)
class OfficialList:
    remote: str
    """Its path under `ADDRESS`."""
    sha256: str
    fingerprint: str
    """Of its entries, so that a copy saved with other line ends or in another order still counts as official."""

    @property
    def name(self) -> str:
        """Its path in a `splits` folder."""
        return self.remote.removeprefix("splits/")

    def find(self, folder: Path, aliases: Sequence[str] = ()) -> Path | None:
        """The copy nearest to the data set's `folder`, else the downloaded one, else None."""
        for above in list_folders_above(folder, MAX_DEPTH):
            for name in (*aliases, f"splits/{self.name}"):
                if (above / name).is_file():
                    return above / name
        cached = cache_folder() / "splits" / self.name
        if cached.is_file() and self._is_original(cached.read_bytes()):
            return cached
        content = None if os.environ.get("FEWSHOT_OFFLINE") == "1" else download(f"{ADDRESS}/{self.remote}")
        if content is None or not self._is_original(content):
            return None
        try:
            with atomic_write(cached) as partial:
                partial.write_bytes(content)
        except OSError as error:
            raise InputError(
                f"Cannot write {cached}: {error.strerror}. Set FEWSHOT_CACHE to a writable folder."
            ) from error
        return cached

    def advice(self, folder: Path) -> str:
        return f"save {ADDRESS}/{self.remote} as {folder / 'splits' / self.name}"

    def notes(self, entries: Iterable[str]) -> tuple[str, ...]:
        """A note, unless these are the official entries."""
        digest = hashlib.sha256("\n".join(sorted(set(entries))).encode()).hexdigest()
        return () if digest.startswith(self.fingerprint) else (f"the list {self.name} is not the official one",)

    def _is_original(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


def read_entries(path: Path) -> list[str]:
    """A list's distinct lines."""
    return list(dict.fromkeys(read_lines(path)))


@functools.cache  # Without a network, a process waits for the timeout once, not once a split.
def download(url: str) -> bytes | None:
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            return response.read(MAX_BYTES)
    except (OSError, http.client.HTTPException):
        return None

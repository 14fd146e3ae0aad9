"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from episodes.errors import InputError

LOCK_FILE = ".fewshot.lock"


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Make the folder and hold it. The system frees the lock of a killed run.

    Folders that were made here and stay empty are removed again, so a run that fails on its input leaves nothing.
    """
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is using {folder}. Wait for it to end, or choose another folder.") from None
    try:
        yield
    finally:
        # It is removed while it is held, so that it cannot be another run's. On Windows filelock removes it itself.
        with suppress(OSError):
            (folder / LOCK_FILE).unlink()
        lock.release()
        with suppress(OSError):
            for each in made:
                each.rmdir()

"""The folder that a run fills. Every command that has one starts, resumes and replaces its run through this."""

import itertools
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from episodes.errors import InputError
from episodes.files.atomic import atomic_write, is_partial_file, remove_partial_files
from episodes.files.hashing import hash_file
from episodes.option_names import spell_option
from fewshot.runs import resuming
from fewshot.runs.console import launched_rank, say
from fewshot.runs.kinds import RunKind
from fewshot.runs.lock import LOCK_FILE, lock_folder
from fewshot.runs.record import Record, RunHeader, WrittenFile, append_lines
from fewshot.settings.base import Settings

KEPT_FOLDER = "kept"
# A folder that holds only these counts as empty.
LITTER = (LOCK_FILE, ".DS_Store")


@contextmanager
def open_run_folder(
    kind: RunKind, path: Path | None, *, resume: bool = False, overwrite: bool = False
) -> Iterator["RunFolder"]:
    """Hold the folder for one run. With no `path` it is a new folder in logs/."""
    if resume and overwrite:
        raise InputError(
            f"{spell_option('resume', True)} goes on with a run and {spell_option('overwrite', True)} replaces it. "
            "Give one of them."
        )
    if resume and path is None:
        raise InputError(f"{spell_option('resume', True)} needs the {kind.folder_option} of the run to go on with.")
    path = path or name_new_folder(kind.command)
    if any(each.exists() and not each.is_dir() for each in (path, *path.parents)):
        raise InputError(f"{path} is a file, or lies in one. Give a folder for the output.")
    with nullcontext() if launched_rank() else lock_folder(path):
        folder = RunFolder(kind, path, resume, overwrite)
        try:
            yield folder
        except KeyboardInterrupt as stop:
            if folder.header is None or not kind.can_resume:
                raise
            command = resuming.spell_resume_command(path, kind, folder.header.flags)
            raise resuming.Stopped(f"To go on, run: {command}") from stop
        except InputError:
            folder.forget_if_empty()
            raise
        finally:
            folder.save_record()


def name_new_folder(command: str) -> Path:
    # Jobs that are launched together start within one second, so the time alone is not enough.
    return Path("logs", f"{command.split()[-1]}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")


class RunFolder:
    """Nothing is changed until `begin`, and a file is only ever destroyed if it is just as a run wrote it.

    Files go by their names inside the folder, such as "masks/a.png". Under torchrun only the first process writes.
    """

    def __init__(self, kind: RunKind, path: Path, resume: bool, overwrite: bool) -> None:
        self.kind, self.path, self.overwrite = kind, path, overwrite
        self.is_writer = not launched_rank()
        self.header: RunHeader | None = None
        """This run's, once it has begun."""
        record = resuming.read_record(path, kind)
        if self.is_writer and not (resume or overwrite):
            self._refuse_reuse(record)
        self.resumed = record.header if record and resume else None
        """The header of the run that this one goes on with."""
        if self.resumed:
            resuming.refuse_other_command(self.resumed, kind, path)
        self.entries = self._current_entries(record.entries if record else [])
        """Each file that the run, or the one before it, has written."""
        self._tidied: set[Path] = set()

    def refuse_foreign(self, names: Iterable[str]) -> None:
        """Refuse at once if a file that is to be written exists, and is no run's."""
        for name in names:
            if name not in self.entries and self.is_writer and (self.path / name).exists():
                raise InputError(
                    f"{self.path / name} is a file that fewshot did not write. Move it, or choose another "
                    f"{self.kind.folder_option}."
                )

    def refuse_changes(self, settings: Settings, made_with: dict[str, Any]) -> None:
        """Refuse to resume with settings that would give other results. `made_with` is as in `RunHeader`."""
        if not self.resumed or not self.resumed.made_with:
            return
        # A flag that the earlier run knew nothing of was at its default.
        defaults = {field.name: field.default for field in fields(settings) if field.default is not MISSING}
        earlier = as_stored(defaults) | self.resumed.made_with
        if change := resuming.describe_change(earlier, as_stored(made_with)):
            raise self.cannot_resume(f"began with {change}")

    def cannot_resume(self, reason: str) -> InputError:
        return InputError(
            f"The run in {self.path} {reason}. Resume it unchanged, choose another {self.kind.folder_option}, or "
            "replace "
            f"the run with {spell_option('overwrite', True)}."
        )

    def begin(
        self,
        settings: Settings,
        made_with: dict[str, Any],
        *,
        decided: dict[str, Any] | None = None,
        keep: Collection[str] = (),
    ) -> None:
        """Start writing. Unless it is resumed, the earlier run's files go, but for the edited ones and `keep`."""
        self.refuse_changes(settings, made_with)
        flags = resuming.flags_to_record(settings)
        self.header = RunHeader(self.kind.command, flags, str(Path.cwd()), as_stored(made_with), decided or {})
        if not self.is_writer:
            return
        for name in (self.kind.record_file, *self.entries):
            self._tidy_beside(name)
        if not self.resumed:
            # They go before the new header comes, so that none can pass for a result of this run.
            for name in sorted(self.entries.keys() - set(keep)):
                self._discard(name)
        self.save_record()

    def has(self, name: str) -> bool:
        """Whether the file is there. A power cut can leave a new file empty."""
        file = self.path / name
        return file.is_file() and file.stat().st_size > 0

    def is_edited(self, name: str) -> bool:
        """Whether the file is there, and holds something other than what a run wrote."""
        written = self.entries.get(name)
        return self.has(name) and (not written or not written.hash or hash_file(self.path / name) != written.hash)

    @contextmanager
    def write(self, name: str, about: dict[str, Any] | None = None) -> Iterator[Path]:
        """Yield a path to write to. The file appears whole, and only after its line in the record."""
        self._tidy_beside(name)
        with atomic_write(self.path / name) as partial:
            yield partial
            entry = WrittenFile(name, hash_file(partial), about or {})
            append_lines(self.path / self.kind.record_file, [vars(entry)])
            if self.is_edited(name):
                self._set_aside(name)
        self.entries[name] = entry

    def write_json(self, name: str, content: object) -> None:
        with self.write(name) as partial:
            partial.write_text(json.dumps(content, indent=2) + "\n")

    def save_record(self) -> None:
        """Write the record afresh, with one line for each file."""
        if self.header and self.is_writer:
            entries = [self.entries[name] for name in sorted(self.entries)]
            Record(self.header, entries).write(self.path / self.kind.record_file)

    def forget_if_empty(self) -> None:
        """A run that fails on its input before it has written anything leaves no record to be overwritten."""
        if self.header and self.is_writer and self._holds_only(self.kind.record_file):
            (self.path / self.kind.record_file).unlink()
            self.header = None

    def _holds_only(self, *names: str) -> bool:
        return all(file.name in (*LITTER, *names) or is_partial_file(file) for file in self.path.iterdir())

    def _refuse_reuse(self, record: Record | None) -> None:
        resume, overwrite = spell_option("resume", True), spell_option("overwrite", True)
        ways_out = f"{resume} to go on with it or {overwrite}" if self.kind.can_resume else overwrite
        if record:
            raise InputError(
                f"{self.path} holds an earlier run. Choose another {self.kind.folder_option}, or add {ways_out} to "
                "replace it."
            )
        if self.kind.needs_empty_folder and not self._holds_only():
            way_out = f"add {overwrite} to write beside what it holds" if self.kind.can_overwrite else "remove it"
            raise InputError(f"{self.path} is not empty. Choose another {self.kind.folder_option}, or {way_out}.")

    def _current_entries(self, entries: list[WrittenFile]) -> dict[str, WrittenFile]:
        """Each file's last entry; or an earlier one, if the run was killed before it replaced that content."""
        versions = defaultdict(list)
        for entry in entries:
            versions[entry.file].append(entry)
        current = {}
        for name, written in versions.items():
            on_disk = hash_file(self.path / name) if len(written) > 1 else None
            matching = [entry for entry in written if on_disk and entry.hash == on_disk]
            current[name] = (matching or written)[-1]
        return current

    def _tidy_beside(self, name: str) -> None:
        """Remove what a killed run left half written in a file's folder."""
        subfolder = (self.path / name).parent
        if subfolder not in self._tidied:
            self._tidied.add(subfolder)
            remove_partial_files(subfolder)

    def _discard(self, name: str) -> None:
        """Remove a file of the earlier run. If it was edited it stays, as a person's own."""
        if self.is_edited(name):
            self.entries[name] = WrittenFile(name, None, self.entries[name].about)
            return
        del self.entries[name]
        (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):  # Raised by the first folder that is not empty.
            for subfolder in Path(name).parents[:-1]:
                (self.path / subfolder).rmdir()

    def _set_aside(self, name: str) -> None:
        """Move a person's version of a file out of the way of the run's."""
        wanted = self.path / KEPT_FOLDER / name
        numbered = (wanted.with_name(f"{number}-{wanted.name}") for number in itertools.count(2))
        place = next(each for each in itertools.chain([wanted], numbered) if not each.exists())
        place.parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).rename(place)
        say(f"{self.path / name} was changed since fewshot wrote it. That version is kept as {place}.")


def as_stored(values: dict[str, Any]) -> dict[str, Any]:
    """As they will be read back from the record."""
    return dict(json.loads(json.dumps(values, default=str)))

"""`fewshot data`, and which data sets a command means."""

import sys
from collections.abc import Sequence

from episodes.catalog import CDFSS, find_benchmarks, nothing_found
from episodes.check import check
from episodes.errors import InputError
from episodes.store import pack
from fewshot.runs.console import say
from fewshot.settings import CheckSettings, DataSettings, PackSettings


def check_data(settings: CheckSettings) -> None:
    names = chosen_benchmarks(settings.benchmark, settings)
    report = check(settings.datapath, names, options=settings.label_options)
    print(report)
    if not report.ok:
        sys.exit(1)


def pack_data(settings: PackSettings) -> None:
    name = settings.benchmark or only_benchmark(settings)
    pack(name, settings.datapath, settings.out, settings.size, settings.overwrite, settings.label_options)
    say(f"Wrote {settings.out}. Give it to any command as --datapath.")


def chosen_benchmarks(names: Sequence[str], settings: DataSettings) -> list[str]:
    """`names` with cdfss spelled out, or else all that the data path holds."""
    chosen = [each for name in names for each in (CDFSS if name.lower() == "cdfss" else [name.lower()])]
    chosen = chosen or find_benchmarks(settings.datapath)
    if not chosen:
        raise nothing_found(settings.datapath)
    return list(dict.fromkeys(chosen))


def only_benchmark(settings: DataSettings, preferred: str | None = None) -> str:
    found = chosen_benchmarks((), settings)
    if preferred and preferred in found:
        return preferred
    if len(found) > 1:
        raise InputError(f"{settings.datapath} holds {', '.join(found)}. Choose one with --benchmark.")
    return found[0]

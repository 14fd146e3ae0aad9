"""`fewshot data`."""

import sys

from episodes.catalog import choose_benchmarks, choose_one_benchmark
from episodes.check import check
from episodes.store import pack
from fewshot.runs.console import say
from fewshot.settings import CheckSettings, PackSettings


def check_data(settings: CheckSettings) -> None:
    names = choose_benchmarks(settings.benchmark, settings.datapath)
    report = check(settings.datapath, names, options=settings.label_options)
    print(report)
    if not report.ok:
        sys.exit(1)


def pack_data(settings: PackSettings) -> None:
    name = settings.benchmark or choose_one_benchmark(settings.datapath)
    pack(name, settings.datapath, settings.out, settings.size, settings.overwrite, settings.label_options)
    say(f"Wrote {settings.out}. Give it to any command as --datapath.")

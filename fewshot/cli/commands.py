"""The `fewshot` command. Flags come from the settings classes, and a command's code is imported only to run it."""

import argparse
import gc
import inspect
import io
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import tyro

from episodes.errors import InputError
from episodes.option_names import options_as_flags
from fewshot import settings
from fewshot.cli.config import apply_config, apply_resumed_flags
from fewshot.runs.console import launched_rank, say
from fewshot.runs.kinds import RESUMABLE
from hypercorr.errors import ModelError

COMMANDS: dict[str, tuple[type[settings.Settings], str]] = {
    "segment": (settings.SegmentSettings, "fewshot.cli.segment:segment"),
    "train": (settings.TrainSettings, "fewshot.training.command:train"),
    "evaluate": (settings.EvaluateSettings, "fewshot.evaluation.command:evaluate"),
    "revt": (settings.RevtSettings, "fewshot.training.revt:revt"),
    "merge": (settings.MergeSettings, "fewshot.cli.merge:merge"),
    "diagnose": (settings.DiagnoseSettings, "fewshot.diagnosis.command:diagnose"),
    "covariance": (settings.CovarianceSettings, "fewshot.diagnosis.covariance:plot_covariance"),
    "closed-set train": (settings.ClosedSetTrainSettings, "fewshot.closed_set.training:train_command"),
    "closed-set evaluate": (settings.ClosedSetEvaluateSettings, "fewshot.closed_set.evaluation:evaluate_command"),
    "closed-set predict": (settings.ClosedSetPredictSettings, "fewshot.cli.closed_set:predict_command"),
    "closed-set revt": (settings.ClosedSetRevtSettings, "fewshot.closed_set.training:revt_command"),
    "demo": (settings.DemoSettings, "fewshot.cli.demo:demo"),
    "data check": (settings.CheckSettings, "fewshot.cli.data:check_data"),
    "data pack": (settings.PackSettings, "fewshot.cli.data:pack_data"),
}
# Under torchrun these share their work. Any other is left to the first process.
SHARED = {"train", "evaluate", "revt", "closed-set train", "closed-set evaluate", "closed-set revt"}
CONFIG_HELP = "--config FILE reads flags from a YAML or JSON file; those given here win."


@options_as_flags()
def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A class's name may not fit the console's encoding.
    words = list(sys.argv[1:] if arguments is None else arguments)
    name = next((name for name in COMMANDS if words[: len(name.split())] == name.split()), None)
    if name is None:
        print_overview(words)
    kind, runner = COMMANDS[name]
    try:
        flags = apply_config(words[len(name.split()) :], kind)
        if name in RESUMABLE:
            flags = apply_resumed_flags(flags, kind, RESUMABLE[name])
        chosen = tyro.cli(kind, prog=f"fewshot {name}", args=flags, description=f"{get_summary(name)}\n\n{CONFIG_HELP}")
        if name in SHARED or not launched_rank():
            import_runner(runner)(chosen)
    except (InputError, ModelError, OSError) as error:
        print(f"fewshot {name}: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt as stop:
        say(str(stop) or "Stopped.")
        sys.exit(130)


def import_runner(runner: str) -> Callable[[Any], object]:
    """Searching PyTorch's modules for garbage, as they load and again at exit, takes seconds."""
    if "torch" in sys.modules:  # A program that calls `main` keeps its collector as it is.
        return pkgutil.resolve_name(runner)
    gc.disable()
    try:
        return pkgutil.resolve_name(runner)
    finally:
        gc.freeze()
        gc.enable()


def get_summary(name: str) -> str:
    return inspect.getdoc(COMMANDS[name][0]) or ""


def print_overview(words: list[str]) -> NoReturn:
    parser = argparse.ArgumentParser(
        prog="fewshot",
        usage="fewshot COMMAND [--help]",
        description="Cross-domain few-shot segmentation.\n\ncommands:\n"
        + "\n".join(f"  {name:21}{get_summary(name)}" for name in COMMANDS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.parse_known_args(words or ["--help"])
    parser.error(f"unknown command {' '.join(words[:2])!r}. Choose from: {', '.join(COMMANDS)}.")

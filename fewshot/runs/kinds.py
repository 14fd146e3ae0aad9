"""What differs between the commands that fill a folder."""

from dataclasses import dataclass

from episodes.option_names import spell_option


@dataclass(frozen=True)
class RunKind:
    command: str
    record_file: str
    """Commands that write other files have other records, so that a model's scores can lie beside its checkpoints."""
    folder_setting: str = "logpath"
    can_resume: bool = True
    can_overwrite: bool = True
    needs_empty_folder: bool = True

    @property
    def folder_option(self) -> str:
        """As messages name it."""
        return spell_option(self.folder_setting)


SEGMENT = RunKind("segment", ".record.jsonl", folder_setting="out", needs_empty_folder=False)
TRAIN = RunKind("train", ".train.jsonl")
EVALUATE = RunKind("evaluate", ".evaluate.jsonl")
REVT = RunKind("revt", ".revt.jsonl")
DEMO = RunKind("demo", ".demo.jsonl", can_resume=False, can_overwrite=False)
DIAGNOSE = RunKind("diagnose", ".diagnose.jsonl", can_resume=False)
CLOSED_SET_PREDICT = RunKind("closed-set predict", ".record.jsonl", folder_setting="out", needs_empty_folder=False)
CLOSED_SET_TRAIN = RunKind("closed-set train", ".train.jsonl")
CLOSED_SET_EVALUATE = RunKind("closed-set evaluate", ".evaluate.jsonl")
CLOSED_SET_REVT = RunKind("closed-set revt", ".revt.jsonl")

RESUMABLE = {
    kind.command: kind
    for kind in (
        SEGMENT,
        TRAIN,
        EVALUATE,
        REVT,
        CLOSED_SET_PREDICT,
        CLOSED_SET_TRAIN,
        CLOSED_SET_EVALUATE,
        CLOSED_SET_REVT,
    )
}

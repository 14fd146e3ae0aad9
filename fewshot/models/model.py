"""A method together with the description that a checkpoint needs to build it again."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from episodes.errors import InputError
from episodes.option_names import spell_option
from fewshot.checkpoints.file import Checkpoint
from fewshot.checkpoints.header import Architecture
from fewshot.checkpoints.tensor_files import add_prefix
from hypercorr.adaptation import ADAPTATIONS, PaperSchedule
from hypercorr.compute import Compute
from hypercorr.methods import Method


@dataclass(frozen=True)
class Model:
    method: Method
    architecture: Architecture

    @property
    def compute(self) -> Compute:
        return self.method.backbone.compute

    def checkpoint(self, tensors: dict[str, Tensor], **sections: Any) -> Checkpoint:
        backbone = add_prefix("backbone", self.method.backbone.own_state or {})
        return Checkpoint(
            self.architecture, backbone | add_prefix("head", self.method.state_dict()) | tensors, sections
        )

    def adapting(self, tfi: str | None = None, rate: float | None = None) -> "Model":
        """A model with the same weights that adapts at test time. This one stays as it is.

        It adapts as asked, else as the checkpoint says, else as the method does by default.
        """
        saved = self.architecture
        tfi = tfi or saved.tfi or ("support" if saved.options.get("learned_probe") else self.method.default_tfi)
        self._require_adaptation(tfi)
        if rate and tfi != "paper":
            paper, asked = spell_option("tfi", "paper"), spell_option("tfi", tfi)
            raise InputError(f"{spell_option('tfi_lr')} is the rate of {paper}, not of {asked}. Leave it out.")
        rate = (rate or saved.tfi_lr) if tfi == "paper" else None
        adaptation = PaperSchedule(rate) if rate else ADAPTATIONS[tfi]()
        return Model(self.method.with_adaptation(adaptation), replace(saved, tfi=tfi, tfi_lr=rate))

    def _require_adaptation(self, tfi: str) -> None:
        name, offered = self.architecture.method, self.method.adaptations
        if tfi in offered:
            return
        asked, instead = spell_option("tfi", tfi), spell_option("tfi", offered[-1])
        if tfi not in ADAPTATIONS:
            raise InputError(f"Unknown adaptation {asked}. Choose from: {', '.join(ADAPTATIONS)}.")
        if offered == ("none",):
            raise InputError(f"{name} is fitted to the supports already, and takes no {asked}.")
        raise InputError(f"{asked} tunes {ADAPTATIONS[tfi].tunes}, and {name} has none. Use {instead}.")

"""The checkpoint: a safetensors file that describes its own model."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from episodes.errors import InputError
from fewshot.tensor_files import read_tensors, under, write_tensors

FORMAT, VERSION = "fewshot checkpoint", 2


@dataclass(frozen=True, kw_only=True)
class Architecture:
    method: str
    backbone: str
    """A timm name with its tag. For a user's module it is only a label, and is never imported."""
    size: int
    own_module: bool = False
    backbone_checksum: str | None = None
    taps: list[int] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    """Further arguments of the method."""
    tfi: str | None = None
    """The adaptation to use unless another is asked for; None leaves it to the method."""
    tfi_lr: float | None = None

    @property
    def closed_set(self) -> bool:
        return "classes" in self.options

    @property
    def prefix(self) -> str:
        """What the names of the trained tensors begin with."""
        return "network" if self.closed_set else "head"


@dataclass(frozen=True)
class Checkpoint:
    architecture: Architecture
    tensors: dict[str, Tensor]
    """`head.*` or `network.*`; `backbone.*` if the name does not give those; and what training or a segmenter adds."""
    sections: dict[str, Any] = field(default_factory=dict)
    """The rest of the header: `training`, `lineage`, `merge` and `segmenter`."""

    @property
    def weights(self) -> dict[str, Tensor]:
        return under(self.architecture.prefix, self.tensors)

    @property
    def training_settings(self) -> dict[str, Any]:
        return dict(self.sections.get("training", {}).get("settings", {}))

    def save(self, path: Path) -> None:
        header = {"format": FORMAT, "version": VERSION, "architecture": asdict(self.architecture)}
        write_tensors(path, self.tensors, header | self.sections)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read one of ours, or one of released PATNet or HSNet."""
        tensors, header = read_tensors(path)
        if header is None and under("hpn_learner", tensors) and under("backbone", tensors):
            return from_released(tensors)
        if not isinstance(header, dict) or header.pop("format", None) != FORMAT:
            raise InputError(
                f"{path} is a checkpoint for another model. Give one that fewshot, released PATNet or HSNet wrote; "
                "a backbone's weights go in --backbone-weights."
            )
        try:
            if (version := header.pop("version")) > VERSION:
                raise InputError(f"{path} was written by a newer fewshot. Upgrade fewshot to open it.")
            if version == 1 and "segmenter" in header:
                header["architecture"]["tfi"] = "none"  # It goes on predicting what it did when it was saved.
            return cls(Architecture(**header.pop("architecture")), tensors, header)
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} has a damaged header. Copy it again.") from error


def from_released(state: dict[str, Tensor]) -> Checkpoint:
    """Released checkpoints are bare state dicts, whose keys tell the method and the backbone."""
    tensors = {key: value for key, value in state.items() if key.startswith("backbone.") and "classifier" not in key}
    tensors |= {f"head.{key}": value for key, value in state.items() if key.startswith("hpn_learner.")}
    anchors = [state[key] for level in (1, 2, 3) if (key := f"reference_layer{level}.weight") in state]
    tensors |= {f"head.anchors.{level}": value for level, value in enumerate(anchors)}

    options: dict[str, Any] = {}
    backbone = "resnet101" if under("backbone.layer3.22", state) else "resnet50"
    if under("backbone.features", state):
        backbone = "vgg16"
        if anchors:
            options["tap_anchors"] = [0, 0, 0, 0, 1, 1, 1]  # It splits VGG's taps where ResNet-50's levels end.
    method = "patnet" if anchors else "hsnet"
    architecture = Architecture(method=method, backbone=f"{backbone}.tv_in1k", size=400, options=options, tfi="none")
    return Checkpoint(architecture, tensors)

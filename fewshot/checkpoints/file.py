"""The checkpoint: a safetensors file that describes its own model."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from episodes.errors import InputError
from episodes.files.headers import FileFormat
from episodes.option_names import spell_option
from episodes.readers.closed_set.table import ClassTable
from fewshot.checkpoints.ancestry import Ancestry, digest
from fewshot.checkpoints.checks import check_contents
from fewshot.checkpoints.header import Architecture, convert
from fewshot.checkpoints.tensor_files import open_tensors, require_finite, under, write_tensors

CHECKPOINT_FORMAT = FileFormat("fewshot checkpoint", 3)
# What a training run calls its checkpoints.
LAST, BEST = "last.safetensors", "best.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    architecture: Architecture
    tensors: dict[str, Tensor]
    """`head.*` or `network.*`; `backbone.*` if the name does not give those; and what training or a segmenter adds."""
    sections: dict[str, Any] = field(default_factory=dict)
    """The rest of the header: `training`, `lineage` (its `Ancestry`), `seen`, `merge` and `segmenter`."""

    @property
    def weights(self) -> dict[str, Tensor]:
        return under(self.architecture.prefix, self.tensors)

    @property
    def training_settings(self) -> dict[str, Any]:
        return dict(self.sections.get("training", {}).get("settings", {}))

    @property
    def ancestry(self) -> Ancestry:
        """A file that records none, such as a released one, is its own ancestor unless it is untrained."""
        if "lineage" in self.sections:
            return Ancestry(**self.sections["lineage"])
        is_untrained = self.sections.get("training", {}).get("step") == 0
        return Ancestry([] if is_untrained else [digest(self.weights)])

    def save(self, path: Path) -> None:
        header = CHECKPOINT_FORMAT.header() | {"architecture": asdict(self.architecture)}
        write_tensors(path, self.tensors, header | self.sections)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read one of ours, or one of released PATNet or HSNet."""
        tensors, header = open_tensors(path)
        if header is None and under("hpn_learner", tensors) and under("backbone", tensors):
            return from_released(require_finite(tensors, path))
        if not CHECKPOINT_FORMAT.is_named_by(header):
            raise InputError(
                f"{path} is a checkpoint for another model. Give one that fewshot, released PATNet or HSNet wrote; "
                f"a backbone's weights go in {spell_option('backbone_weights')}."
            )
        sections = {key: value for key, value in header.items() if key not in ("format", "version", "architecture")}
        try:
            version = CHECKPOINT_FORMAT.read_version(header, path)
            architecture = convert(header.get("architecture"), Architecture, "architecture")
            check_contents(architecture, require_finite(tensors, path), sections)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"{path} has a damaged header, or one that this fewshot does not know: {str(error)[:300].rstrip('.')}. "
                "Copy it again, or upgrade."
            ) from error
        if architecture.closed_set:  # Merging and resuming compare this JSON, so each table must have only one.
            architecture.options["classes"] = ClassTable.from_json(architecture.options["classes"]).to_json()
        if version == 1 and "segmenter" in sections:
            architecture = replace(architecture, tfi="none")  # It goes on predicting what it did when it was saved.
        return cls(architecture, tensors, sections)


def from_released(state: dict[str, Tensor]) -> Checkpoint:
    """Released checkpoints are bare state dicts, whose keys tell the method and the backbone."""
    tensors = {key: value for key, value in state.items() if key.startswith("backbone.") and "classifier" not in key}
    tensors |= {f"head.{key}": value for key, value in state.items() if key.startswith("hpn_learner.")}
    anchors = [state[key] for level in (1, 2, 3) if (key := f"reference_layer{level}.weight") in state]
    tensors |= {f"head.anchors.{level}": value for level, value in enumerate(anchors)}

    backbone = "resnet101" if under("backbone.layer3.22", state) else "resnet50"
    is_vgg = bool(under("backbone.features", state))
    method = "patnet" if anchors else "hsnet"
    architecture = Architecture(
        method=method, backbone=f"{'vgg16' if is_vgg else backbone}.tv_in1k", size=400, tfi="none"
    )
    if is_vgg and anchors:
        # It splits VGG's taps where ResNet-50's levels end.
        architecture = replace(architecture, taps=list(range(7, 14)), options={"tap_anchors": [0, 0, 0, 0, 1, 1, 1]})
    return Checkpoint(architecture, tensors)

"""Task-adaptive fine-tuning inference (TFI): every way of adapting HSNet or PATNet to an episode, by name."""

from hypercorr.adaptation.anchors import PaperSchedule, Search
from hypercorr.adaptation.base import Adaptation
from hypercorr.adaptation.support import SupportTuning

ADAPTATIONS: dict[str, type[Adaptation]] = {
    "none": Adaptation,
    "paper": PaperSchedule,
    "search": Search,
    "support": SupportTuning,
}

"""Meta-training: learn2learn differentiates through the inner loop of `--tfi support`."""

import contextlib
import io
import sys
from types import ModuleType

import torch
from torch import Tensor, nn

from episodes.errors import InputError
from episodes.option_names import spell_option
from hypercorr.adaptation.probe import STEPS, LabelledTokens, Probe
from hypercorr.adaptation.support import SupportTuning

# It fails a plain `pip install` on Python 3.11 and later, so it is no dependency of ours.
INSTALL = (
    "{python} -m pip install --upgrade pip setuptools wheel cython gym requests && {python} -m pip install "
    "--no-deps --no-build-isolation -C--global-option=build_ext learn2learn==0.2.0"
)


def import_learn2learn() -> ModuleType:
    try:
        # It imports gym, which prints a notice that concerns no one here.
        with contextlib.redirect_stderr(io.StringIO()):
            import learn2learn
    except ImportError as error:
        raise InputError(
            f"{spell_option('meta')} needs learn2learn ({error}). In a clone run `make learn2learn`; anywhere else:\n"
            + INSTALL.format(python=sys.executable)
        ) from error
    return learn2learn


class InnerLoss(nn.Module):
    """One episode's problem, as the module that learn2learn clones and adapts."""

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.weights = start

    def forward(self, examples: LabelledTokens) -> Tensor:
        return examples.loss(self.weights.expand(1, 1, -1))


class MetaLearning(SupportTuning):
    """MAML learns where the descent starts, and Meta-SGD each weight's rate too."""

    def __init__(self, algorithm: str) -> None:
        self.algorithm = algorithm

    def descend(self, probe: Probe, examples: LabelledTokens) -> Tensor:
        if not probe.training:
            return super().descend(probe, examples)
        algorithms, problem = import_learn2learn().algorithms, InnerLoss(probe.start)
        if self.algorithm == "maml":
            learner = algorithms.MAML(problem, lr=probe.rates.detach())
        else:
            learner = algorithms.MetaSGD(problem, lrs=nn.ParameterList([probe.rates]))
        adapted = []
        for episode in range(len(examples.tokens)):
            clone = learner.clone()
            for _ in range(STEPS):
                clone.adapt(clone(examples[episode : episode + 1]))
            adapted.append(clone.module.weights)
        return torch.stack(adapted)[:, None]

"""Former names, until `fingerprints` and the tests of masks take closed-set samples as any others."""

from functools import partial
from typing import Any

from episodes.readers.closed_set.dataset import ClosedSample as Scene

__all__ = ["Scene", "open_scenes"]


def open_scenes(*arguments: Any) -> Any:
    from types import SimpleNamespace

    from episodes.catalog import open_closed_set

    samples = open_closed_set(*arguments).samples
    return SimpleNamespace(scenes=[SimpleNamespace(read=partial(sample.read, None)) for sample in samples])

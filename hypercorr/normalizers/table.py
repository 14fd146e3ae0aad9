"""Every normalizer, by the name that users type."""

from hypercorr.errors import ModelError
from hypercorr.normalizers.adapter import AdapterOnly
from hypercorr.normalizers.base import Factory, Normalizer, Place, by_use
from hypercorr.normalizers.instance import IN
from hypercorr.normalizers.isw import ISW
from hypercorr.normalizers.san import SAN, EpisodicSAN
from hypercorr.normalizers.san_saw import SANSAW, EpisodicSANSAW
from hypercorr.normalizers.saw import SAW, EpisodicSAW
from hypercorr.normalizers.whitening import GIW, IRW, IW

NORMALIZERS: dict[str, Factory] = {
    "adapter": AdapterOnly,
    "in": IN,
    "iw": IW,
    "irw": IRW,
    "isw": ISW,
    "giw": GIW,
    "san": by_use(SAN, EpisodicSAN),
    "saw": by_use(SAW, EpisodicSAW),
    "san-saw": by_use(SANSAW, EpisodicSANSAW),
}


def build_normalizer(kind: str | Factory, place: Place) -> Normalizer:
    """`kind` is a name in the table, or a class or function that takes a `Place`."""
    factory = NORMALIZERS.get(kind) if isinstance(kind, str) else kind
    if not callable(factory) or isinstance(factory, Normalizer):
        raise ModelError(f"Unknown normalizer {kind!r}. Choose from {', '.join(NORMALIZERS)}, or pass a class.")
    normalizer = factory(place)
    if not isinstance(normalizer, Normalizer):
        raise ModelError(f"{kind!r} gave a {type(normalizer).__name__}. Subclass hypercorr.normalizers.Normalizer.")
    return normalizer

"""What a user can say about their labels, where the files alone leave a doubt."""

from dataclasses import dataclass
from typing import Literal, get_args

from episodes.errors import InputError

MaskValues = Literal["classes", "objects"]
BackgroundLike = str | int | tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    ignore_index: int | None = None
    """The mask value that means "ignore"."""
    background: BackgroundLike | None = None
    """The background's value, such as 255, its colour, such as "white", "#440154" or "68,1,84", or "none"."""
    mask_values: MaskValues | None = None
    """Whether each value in a mask is a class, or numbers one object of a single class."""
    unannotated_as_background: bool = False
    """Whether an image that an export lists with no annotation shows only background. Otherwise it is left out."""

    def __post_init__(self) -> None:
        if self.mask_values not in (None, *get_args(MaskValues)):
            raise InputError(f'mask_values is {self.mask_values!r}. Give "classes" or "objects", or leave it out.')


DEFAULT_LABEL_OPTIONS = LabelOptions()

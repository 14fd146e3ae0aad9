"""The switches of the training-free method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Steps:
    """The steps beyond the plain regression, to switch off when measuring them."""

    remove_position: bool = True
    smooth: bool = True
    follow_scale: bool = True
    look_closer: bool = True
    adapt_level: bool = True
    snap_to_edges: bool = True
    detail: bool = True
    test_presence: bool = True

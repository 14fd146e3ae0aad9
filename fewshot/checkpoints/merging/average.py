"""The weighted mean of state dicts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from episodes.errors import InputError

State = dict[str, Tensor]

# As a share of the members' length. A mean that is shorter has kept none of their directions.
SHORTEST_ANCHOR = 0.1
ISW_STATE = ("mask", "variance_sum", "images", "passes", "fitted")


def average(states: Sequence[State], shares: Sequence[float], donor: State, prefix: str) -> State:
    """The donor's state, with the members' mean in place of each floating-point tensor under `prefix`.

    `shares` are positive and add up to 1.
    """
    merged = dict(donor)
    for key in donor:
        values = [state[key] for state in states]
        if not key.startswith(prefix) or is_isw_state(key, donor) or not donor[key].is_floating_point():
            continue
        if is_adapter_factor(key, donor):
            merged[key] = stack_factors(key, states, shares)
        else:
            merged[key] = sum_weighted(values, shares)
        if key.startswith("anchors."):
            length = sum_weighted([each.norm(dim=1) for each in values], shares)
            if (merged[key].norm(dim=1) < SHORTEST_ANCHOR * length).any():
                raise InputError(f"The members' {key} point opposite ways and cancel. Merge branches of one run.")
    isw_masks = [key for key in donor if key.startswith(prefix) and key.endswith(".mask") and is_isw_state(key, donor)]
    for mask in isw_masks:
        if not are_equal([state[mask] for state in (donor, *states)]):
            # Predictions never use it, and further training then fits it to the merged features.
            place = mask.removesuffix("mask")
            merged |= {place + name: torch.zeros_like(donor[place + name]) for name in ISW_STATE}
            merged[mask] = torch.ones_like(donor[mask]).triu(1)
    return merged


def sum_weighted(values: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    if are_equal(values):
        return values[0]
    terms = [share * value.double() for value, share in zip(values, shares, strict=True)]
    return torch.stack(terms).sum(dim=0).to(values[0].dtype)


def stack_factors(key: str, states: Sequence[State], shares: Sequence[float]) -> Tensor:
    """The mean of the products up·down is the product of the stacked factors, and not that of their means."""
    adapter = key.rpartition(".")[0]
    ups, downs = ([state[f"{adapter}.{factor}"] for state in states] for factor in ("up", "down"))
    if are_equal(ups) and are_equal(downs):
        return states[0][key]
    if key.endswith(".down"):
        return torch.cat(downs)
    return torch.cat([share * up for up, share in zip(ups, shares, strict=True)], dim=1)


def are_equal(values: Sequence[Tensor]) -> bool:
    return all(torch.equal(values[0], value) for value in values[1:])


def is_adapter_factor(key: str, state: State) -> bool:
    module, _, name = key.rpartition(".")
    return name in ("up", "down") and f"{module}.up" in state and f"{module}.down" in state


def is_isw_state(key: str, state: State) -> bool:
    module, _, name = key.rpartition(".")
    return name in ISW_STATE and f"{module}.variance_sum" in state

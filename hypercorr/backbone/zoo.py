"""Networks by name, from timm."""

import difflib
import inspect
import re
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import timm
import torch
from huggingface_hub.errors import HfHubHTTPError
from torch import Tensor, nn

from hypercorr.backbone.blank_weights import BlankWeights
from hypercorr.backbone.rules import Maps, rule_for
from hypercorr.errors import DownloadError, ModelError

# A bare name means the weights that the papers use, which are torchvision's, not timm's default.
PAPER_NETWORKS = ("resnet18", "resnet34", "resnet50", "resnet101", "vgg16")
WEIGHTS_FILE = "model.safetensors"


def full_name(name: str) -> str:
    """A timm name with the tag of its weights, so that it means the same weights in any version of timm."""
    if name in PAPER_NETWORKS:
        return f"{name}.tv_in1k"
    # timm takes a name with a colon or a slash for a hub's repository or a folder.
    if not timm.is_model(name) or not re.fullmatch(r"[\w.-]+", name):
        near = difflib.get_close_matches(name, timm.list_models()) or PAPER_NETWORKS
        raise ModelError(f"Unknown backbone {name!r}. Give a timm name, such as {', '.join(near)}.")
    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError as error:
        known = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise ModelError(f"Unknown weights {name!r}. Choose from: {', '.join(known)}.") from error
    return f"{name}.{config.tag}" if "." not in name and config and config.tag else name


def outline_of(name: str) -> Any:
    """The network with no memory behind its weights."""
    with torch.device("meta"), BlankWeights():
        return timm.create_model(name)


@cache
def parameter_count(name: str) -> int:
    return sum(parameter.numel() for parameter in outline_of(name).parameters())


def any_size_options(outline: nn.Module, **overlay: Any) -> dict[str, Any]:
    """Keywords for `timm.create_model`. `overlay` changes the network's `pretrained_cfg`."""
    accepted = inspect.signature(type(outline)).parameters
    options = {
        key: value for key, value in {"dynamic_img_size": True, "strict_img_size": False}.items() if key in accepted
    }
    return {**options, "pretrained_cfg_overlay": overlay | ({"fixed_input_size": False} if options else {})}


def create_network(name: str, pretrained: bool, state: Mapping[str, Tensor] | None) -> nn.Module:
    """Build a timm network that takes any image size if it can, with `state`, its pretrained weights or none."""
    outline = outline_of(name)
    download, repository = pretrained and state is None, outline.pretrained_cfg.get("hf_hub_id")
    # Given the file, timm does not ask the hub whether there is a newer one.
    cached = find_cached_weights(outline.pretrained_cfg) if download else None
    options = any_size_options(outline, file=cached, custom_load=False) if cached else any_size_options(outline)
    if rule_for(outline) is Maps:
        options["features_only"] = True
    try:
        if download and repository and not cached_folder(repository).is_dir():
            require_hub(repository)
        with BlankWeights() if download else nullcontext():
            network = timm.create_model(name, pretrained=download, **options)
    except Exception as error:  # The hub's client fails in many ways that share no type.
        file = f"{WEIGHTS_FILE} from https://huggingface.co/{repository}" if repository else "a file of its weights"
        copy = f", or copy {cached_folder(repository)} from a machine that has used it" if repository else ""
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise DownloadError(f"Could not get the backbone {name} ({reason}). Bring {file}{copy}.") from error
    if state is not None:
        load_state(network, state, name)
    return network


def find_cached_weights(config: Mapping[str, Any]) -> str | None:
    """The file that an earlier download left for a `pretrained_cfg`, if it is of the usual kind."""
    if not config.get("hf_hub_id") or config.get("hf_hub_filename"):
        return None
    found = hub.try_to_load_from_cache(config["hf_hub_id"], WEIGHTS_FILE)
    return found if isinstance(found, str) else None


def cached_folder(repository: str) -> Path:
    return Path(hub.constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")


def require_hub(repository: str) -> None:
    """Ask once: with no network, a download tries again for half a minute. Any answer will do."""
    with suppress(HfHubHTTPError):
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, WEIGHTS_FILE))


def load_state(network: nn.Module, state: Mapping[str, Tensor], name: str) -> None:
    """Load `state` as it is or, failing that, as timm converts the published files of some networks, such as DINOv2."""
    try:
        load_unchanged(network, state, name)
    except ModelError as misfit:
        if not (state and timm.is_model(name)):  # Given no tensors, timm would download them.
            raise
        options = any_size_options(outline_of(name), state_dict=dict(state))
        try:
            converted = timm.create_model(name, pretrained=True, **options)
        except Exception:  # Each family's conversion fails in its own way, and says less.
            raise misfit from None
        load_unchanged(network, converted.state_dict(), name)


def load_unchanged(network: nn.Module, state: Mapping[str, Tensor], name: str) -> None:
    """Load every tensor that features depend on. A classifier may be missing, or differ."""
    classifier = getattr(network, "pretrained_cfg", {}).get("classifier") or ()
    unused = ("pre_logits", *([classifier] if isinstance(classifier, str) else classifier))
    needed = {
        key: value
        for key, value in network.state_dict().items()
        if not key.startswith(tuple(f"{part}." for part in unused)) and not key.endswith("num_batches_tracked")
    }
    # timm's feature extractors flatten a network, which turns some dots in its keys into underscores.
    spelling = {key.replace(".", "_"): key for key in needed}
    state = {spelling.get(key.replace(".", "_"), key): value for key, value in state.items()}
    for key, value in needed.items():
        if key not in state or state[key].shape != value.shape:
            raise ModelError(f"The weights do not fit the backbone {name}: it needs {key} of shape {[*value.shape]}.")
    # A deeper network of the same family has every one of these tensors, and more beside them.
    parts = {key.partition(".")[0] for key in needed}
    for key in state.keys() - network.state_dict().keys():
        if key.partition(".")[0] in parts and not key.startswith(unused) and key.endswith("weight"):
            raise ModelError(f"The weights do not fit the backbone {name}, which has no {key}.")
    network.load_state_dict({key: state[key] for key in needed}, strict=False)

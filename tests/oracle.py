"""HSNet and PATNet the textbook way: D×D transformations, whole 4D volumes, one support at a time.

It shares no code with the product, and reads the product's weights from a state dict.
"""

import torch
import torch.nn.functional as F

BLOCK_STRIDES = {"4": (2, 2, 2), "3": (4, 2, 2), "2": (4, 4, 2), "4to3": (1, 1, 1), "3to2": (1, 1, 1)}


def up(images, size):
    return F.interpolate(images, size, mode="bilinear", align_corners=True)


def normalise(images, dtype=torch.float32):
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], dtype=dtype).view(2, 3, 1, 1)
    return (images.to(dtype) / 255 - mean) / std


def resnet_levels(network, images):
    """An unmodified timm ResNet → its fine, middle and coarse taps."""
    levels, hooks = [[], [], []], []
    for taps, stage in zip(levels, (network.layer2, network.layer3, network.layer4), strict=True):
        for block in stage:
            last = block.act3 if hasattr(block, "act3") else block.act2
            hooks.append(last.register_forward_pre_hook(lambda _, given, taps=taps: taps.append(given[0].clone())))
    with torch.no_grad():
        network.forward_features(images)
    for hook in hooks:
        hook.remove()
    return levels


def vgg_levels(network, images):
    taps = []
    with torch.no_grad():
        for index, layer in enumerate(network.features):
            images = layer(images)
            if index in (17, 19, 21, 24, 26, 28, 30):
                taps.append(images.clone())
    return [taps[:3], taps[3:6], taps[6:]]


def cosines(query, support, mask, anchors):
    """One tap → [B, Hq, Wq, Hs, Ws]."""
    weights = up(mask[:, None].to(support.dtype), support.shape[2:])
    sides = torch.stack([(support * w).sum((2, 3)) / (w.sum((2, 3)) + 1e-6) for w in (1 - weights, weights)], dim=1)
    pair = [query, support * weights]
    if anchors is not None:
        sides, anchors = (rows / (rows.norm(dim=-1, keepdim=True) + 1e-6) for rows in (sides, anchors))
        transformation = (torch.linalg.pinv(sides) @ anchors).mT
        pair = [(transformation @ each.flatten(2)).view(each.shape) for each in pair]
    query, support = (each / (each.norm(dim=1, keepdim=True) + 1e-5) for each in pair)
    return torch.einsum("bchw,bcij->bhwij", query, support).clamp(min=0)


def on_query_axes(volume, function):
    batch, _, _, _, rows, columns = volume.shape
    done = function(volume.permute(0, 4, 5, 1, 2, 3).flatten(0, 2))
    return done.unflatten(0, (batch, rows, columns)).permute(0, 3, 4, 5, 1, 2)


def on_support_axes(volume, function):
    return on_query_axes(volume.permute(0, 1, 4, 5, 2, 3), function).permute(0, 1, 4, 5, 2, 3)


def head(state, fine, middle, coarse):
    """Volumes [B, taps, Hq, Wq, Hs, Ws] → logits."""

    def parameters(name):
        return state[f"hpn_learner.{name}.weight"], state[f"hpn_learner.{name}.bias"]

    def conv(name, stride=1):
        weight, bias = parameters(name)
        return lambda images: F.conv2d(images, weight, bias, stride, weight.shape[-1] // 2)

    def block(name, volume):
        for index, stride in zip((0, 3, 6), BLOCK_STRIDES[name], strict=True):
            layer = f"encoder_layer{name}.{index}"
            over_query = on_query_axes(volume[..., ::stride, ::stride], conv(f"{layer}.conv1"))
            volume = over_query + on_support_axes(volume, conv(f"{layer}.conv2", stride))
            volume = F.group_norm(volume.contiguous(), 4, *parameters(f"encoder_layer{name}.{index + 1}")).relu()
        return volume

    def merge(coarser, finer):
        coarser = on_query_axes(coarser, lambda images: up(images, finer.shape[2:4]))
        return on_support_axes(coarser, lambda images: up(images, finer.shape[4:])) + finer

    volume = block("4to3", merge(block("4", coarse), block("3", middle)))
    decoded = block("3to2", merge(volume, block("2", fine))).mean((4, 5))
    decoded = conv("decoder1.2")(conv("decoder1.0")(decoded).relu()).relu()
    decoded = up(decoded, (2 * decoded.shape[2], 2 * decoded.shape[3]))
    return conv("decoder2.2")(conv("decoder2.0")(decoded).relu())


def logits(state, query_levels, support_levels, mask, size, anchor_of=lambda level, tap: level):
    """→ [B, 2, *size]. It is PATNet if `state` has anchors."""
    volumes, tap = [], 0
    for level, (queries, supports) in enumerate(zip(query_levels, support_levels, strict=True)):
        stack = []
        for query, support in zip(queries, supports, strict=True):
            stack.append(cosines(query, support, mask, state.get(f"anchors.{anchor_of(level, tap)}")))
            tap += 1
        volumes.append(torch.stack(stack, dim=1))
    return up(head(state, *volumes), size)


def vote(shot_logits):
    votes = sum(each.argmax(dim=1) for each in shot_logits)
    return votes / votes.amax(dim=(1, 2), keepdim=True).clamp(min=1) >= 0.5


def tfi_loss(state, query_levels, shot_levels, masks, size):
    """One query's loss. `shot_levels` and `masks` [K, H, W] hold its K supports."""
    repeated = [[tap.expand(len(masks), -1, -1, -1) for tap in taps] for taps in query_levels]
    odds = logits(state, repeated, shot_levels, masks, size).diff(dim=1).mean(dim=0, keepdim=True)

    def pooled(tap, weights):
        return (tap * weights).sum((2, 3)) / (weights.sum((2, 3)) + 1e-6)

    loss = 0
    for query, shots in zip(query_levels[0], shot_levels[0], strict=True):
        q = pooled(query, up(odds, query.shape[2:]).sigmoid()).log_softmax(dim=1)
        p = pooled(shots, up(masks[:, None].to(shots.dtype), shots.shape[2:])).log_softmax(dim=1)
        loss = loss + (p.exp() * (p - q)).sum(dim=1).mean()
    return loss


def tfi(state, *episode, steps=50, rate=1e-3):
    """The paper's schedule, with a whole forward and backward pass at each step → the state with tuned anchors."""
    state = state | {"anchors.0": state["anchors.0"].clone().requires_grad_()}
    optimizer = torch.optim.Adam([state["anchors.0"]], rate)
    for _ in range(steps):
        optimizer.zero_grad()
        tfi_loss(state, *episode).backward()
        optimizer.step()
    return state

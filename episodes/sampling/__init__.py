"""Drawing episodes from a data set, writing them down, and loading them as tensors."""

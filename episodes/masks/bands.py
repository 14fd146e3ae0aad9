from episodes.masks.arrays import count_keys

__all__ = ["count_keys"]

"""One HDF5 file of decoded, resized images and labels that serves every split and fold of a data set."""

from episodes.store.packing import pack
from episodes.store.reading import is_packed_name, open_store, packed_files

__all__ = ["is_packed_name", "open_store", "pack", "packed_files"]

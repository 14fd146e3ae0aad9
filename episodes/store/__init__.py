"""One HDF5 file of decoded, resized images and labels that serves every split and fold of a data set."""

from episodes.store.packing import pack
from episodes.store.reading import Store, is_packed_name, list_packed_files, open_store

__all__ = ["Store", "is_packed_name", "list_packed_files", "open_store", "pack"]

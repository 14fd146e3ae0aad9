"""The street-scene benchmarks, in the 19 classes of Cityscapes."""

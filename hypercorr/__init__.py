"""Tensors in, tensors out: backbone taps, PATM, correlation, 4D convolution and the methods built on them."""

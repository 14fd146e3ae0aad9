"""Files in, episodes out: decoding, readers, sampling, augmentation and the packed store."""

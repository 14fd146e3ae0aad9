"""HSNet and PATNet, which read a mask from the cosines between every query position and every support position."""

"""The window geometry that col2im, pooling and convolution share. Their oracles do not use it."""

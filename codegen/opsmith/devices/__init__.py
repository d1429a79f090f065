"""Finding devices and compilers, and running CUDA without a GPU."""

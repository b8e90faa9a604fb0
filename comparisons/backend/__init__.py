"""The only package that imports PyMC, PyTensor and nutpie."""

"""Offers to run PyTorch's ops, by their names in `torch.ops.aten`.

An offer takes the op's arguments, and gives a function of its tensors that serves every call with
those shapes and strides. Either may give None, to leave the call to PyTorch.
"""

from opsmith.torch.overrides import bags, indexing, sampling, windows

ON_CPU = indexing.OFFERS | bags.OFFERS | windows.OFFERS | sampling.OFFERS
# Only for determinism: nothing has been timed there.
ON_CUDA = windows.UNORDERED_ON_CUDA | sampling.UNORDERED_ON_CUDA

"""The layers of neural networks, each with its backward op."""

from hlod.torch._ops.nn import attention, convolution, normalization, pooling, softmax

__all__ = ["attention", "convolution", "normalization", "pooling", "softmax"]

"""hlod as a backend of torch.compile.

model = torch.compile(model, backend="hlod")
"""

from hlod.torch._backend import backend

__all__ = ["backend"]

"""hlod as a backend of torch.compile, and a way to run an exported program without PyTorch.

model = torch.compile(model, backend="hlod")
hlod.torch.export(torch.export.export(model, inputs), "model.hlox")
"""

from hlod.torch._backend import backend
from hlod.torch._export import export

__all__ = ["backend", "export"]

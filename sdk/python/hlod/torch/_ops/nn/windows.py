"""The geometry of a window that slides over the last dimensions of an array."""

from collections.abc import Sequence
from typing import NamedTuple

Ints = Sequence[int]


class Window(NamedTuple):
    """A window along one dimension. PyTorch pads both ends alike."""

    size: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, length: int, ceil_mode: bool = False) -> int:
        """In ceil mode the last window may overhang the padding, but must not start in it."""
        room = length + 2 * self.padding - self.span
        if not ceil_mode:
            return room // self.stride + 1
        count = -(-room // self.stride) + 1
        return count - ((count - 1) * self.stride >= length + self.padding)

    def margins(self, length: int, count: int) -> tuple[int, int]:
        """The padding with which exactly `count` windows fit. It crops what none reaches."""
        return self.padding, (count - 1) * self.stride + self.span - length - self.padding

    def transposed_margins(self, length: int, count: int) -> tuple[int, int]:
        """The padding with which `count` results, set a stride apart, give `length` windows."""
        low, high = self.margins(length, count)
        return self.span - 1 - low, self.span - 1 - high


def windows(
    rank: int, size: Ints, stride: Ints, padding: Ints, dilation: Ints = (1,)
) -> list[Window]:
    """One number stands for every dimension, and windows without a stride lie side by side."""
    lists = [
        [x] if isinstance(x, int) else list(x) for x in (size, stride or size, padding, dilation)
    ]
    return [Window(*(each[d % len(each)] for each in lists)) for d in range(rank)]

"""Torch code recorded as a CUDA graph, for work whose many kernels take longer to launch than to run."""

import gc
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from tqdm import TMonitor

from cvmatch.core.arrays import Array
from cvmatch.gpu.tensors import as_tensor, upload


def may_record() -> bool:
    """Recording would break another thread that waited for the GPU, or drew random numbers on it, meanwhile."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    return all(thread.name == "cvmatch" or isinstance(thread, TMonitor) for thread in others)  # these do neither


class Replay:
    """A function of tensors, for arguments of the shapes and types of `samples`. Threads and streams may share it.

    The function must not wait for the device.
    """

    def __init__(self, function: Callable[..., Tensor], samples: Sequence[Array], device: torch.device) -> None:
        self._graph, self._busy, self._done = torch.cuda.CUDAGraph(), threading.Lock(), torch.cuda.Event()
        stream, self._device = torch.cuda.Stream(device), device
        with torch.cuda.device(device), torch.inference_mode(False):
            self._inputs = [upload(sample, device).clone(memory_format=torch.contiguous_format) for sample in samples]
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function(*self._inputs)  # so that libraries make their plans and workspaces beforehand
                stream.synchronize()
                with _capturing(self._graph), _Operands() as operands:
                    self._output = function(*self._inputs)
        # The graph holds bare addresses, so weights and tables must outlive the caches that they came from.
        self._kept = [operand() for operand in operands.seen]

    def __call__(self, arguments: Sequence[Array], count: int) -> Tensor:
        """The first `count` rows of the result."""
        with self._busy, torch.cuda.device(self._device):
            stream = torch.cuda.current_stream()
            self._done.wait(stream)
            for slot, argument in zip(self._inputs, arguments, strict=True):
                slot.copy_(as_tensor(argument), non_blocking=True)
            self._graph.replay()
            rows = self._output[:count].clone()
            self._done.record(stream)
        return rows


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    """torch.cuda.graph, but without emptying the caller's cache of memory."""
    was_collecting = gc.isenabled()
    gc.disable()  # destroying another graph would spoil this one
    try:
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            yield
        finally:
            graph.capture_end()
    finally:
        if was_collecting:
            gc.enable()


class _Operands(TorchFunctionMode):
    """Notes the tensors that this thread passes to torch, without keeping them alive."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[weakref.ref[Tensor]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.seen += [weakref.ref(value) for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        return func(*args, **kwargs)

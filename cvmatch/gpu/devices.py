"""The `device` argument. Importing this does not import torch."""

from typing import Any

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.arrays import Array, is_tensor
from cvmatch.core.errors import error, require_extra

Device = Any  # a torch.device, or None for the compiled CPU path


class Placed(Algorithm):
    """An algorithm that may work on a device. That is no setting: `write` leaves it out, and `read` keeps it."""

    _device: Device = None

    def _placement(self) -> dict[str, Device]:
        """The keyword that makes another object work in the same place."""
        return {} if self._device is None else {"device": self._device}

    def _upload(self, array: Array) -> Any:
        from cvmatch.gpu.tensors import upload

        return upload(array, self._device)

    def __repr__(self) -> str:
        return super().__repr__() + ("" if self._device is None else f" on {self._device}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self._device is not None:
            torch_device(self._device)  # the receiver may have no such GPU


def as_device(value: Any) -> Device:
    """None for the string "cpu". Everything else, torch.device("cpu") included, selects torch."""
    return None if isinstance(value, str) and value == "cpu" else torch_device(value)


def torch_device(value: Any) -> Device:
    """A torch.device that exists. A GPU gets its number, so that it does not follow a thread's current device."""
    require_extra("torch", f"device={value!r}", "torch")
    import torch

    try:
        device = torch.device(value) if isinstance(value, str | torch.device) else None
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise error(f'device must be "cpu", "cuda", such as "cuda:1", or a torch.device of those, not {value!r}')
    if device.type == "cpu":
        return torch.device("cpu")
    if not torch.backends.cuda.is_built():
        raise error(f'device is "{device}", but torch {torch.__version__} has no CUDA; install a CUDA build of torch')
    if (device.index or 0) >= (count := torch.cuda.device_count() if torch.cuda.is_available() else 0):
        raise error(f'device is "{device}", but torch sees {count} CUDA devices')
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def check_placed(value: Any, name: str, device: Device) -> None:
    """Refuse a tensor that would have to leave its GPU."""
    if is_tensor(value) and not value.is_cpu and value.device != device:
        raise error(
            f"{name} is on {value.device} but this object works on {device or 'cpu'}; "
            f'create it with device="{value.device}", or move the tensor'
        )

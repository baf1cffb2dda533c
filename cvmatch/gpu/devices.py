"""The `device` argument, and the back end that it picks. Importing this does not import torch."""

from typing import Any

from typing_extensions import Self

from cvmatch.core.algorithm import Algorithm
from cvmatch.core.arrays import Array, is_tensor, on_host
from cvmatch.core.errors import error, require_extra
from cvmatch.core.files import StrPath
from cvmatch.core.types import Device


class Backend:
    """Where an object works, and how arrays get there and back. This one is the compiled CPU path."""

    device: Any = "cpu"
    uses_torch = False

    def check(self, value: Any, name: str) -> None:
        """Refuse a tensor that would have to leave its GPU."""
        if is_tensor(value) and not value.is_cpu and value.device != self.device:
            raise error(
                f"{name} is on {value.device} but this object works on {self.device}; "
                f'create it with device="{value.device}", or move the tensor'
            )

    def accept(self, value: Any, name: str) -> Any:
        """An argument, as an array or as a tensor that this back end can use."""
        self.check(value, name)
        return on_host(value)

    def upload(self, array: Array) -> Array:
        """What was accepted, as this back end computes with it."""
        return array

    def home(self, argument: Any) -> Any:
        """What `core.arrays.like` should make a result resemble, given the argument that it answers."""
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return as_backend, (self.device,)  # the receiver may have no such GPU


class TorchBackend(Backend):
    uses_torch = True

    def __init__(self, device: Any) -> None:
        self.device = device

    def accept(self, value: Any, name: str) -> Any:
        self.check(value, name)
        return value

    def upload(self, array: Array) -> Array:
        from cvmatch.gpu.tensors import upload

        return upload(array, self.device)

    def home(self, argument: Any) -> Any:
        return argument


CPU = Backend()


class Placed(Algorithm):
    """An algorithm that may work on a device. That is no setting: files leave it out, and `read` keeps it."""

    _backend = CPU

    @classmethod
    def load(cls, filename: StrPath, *, device: Device = "cpu") -> Self:
        """The object that `save` wrote, or a new one with the settings that `write` wrote, working on `device`."""
        return cls._load(filename, **_placement(as_backend(device)))

    def _configure(self, settings: dict[str, Any]) -> None:
        super()._configure(settings | _placement(self._backend))

    def __repr__(self) -> str:
        return super().__repr__() + "".join(f" on {device}" for device in _placement(self._backend).values())


def _placement(backend: Backend) -> dict[str, Any]:
    """The keyword that makes an object work there. A subclass that knows only the CPU need not take it."""
    return {"device": backend.device} if backend.uses_torch else {}


def as_backend(device: Any) -> Backend:
    """The string "cpu" is the compiled path. Everything else, torch.device("cpu") included, selects torch."""
    return CPU if isinstance(device, str) and device == "cpu" else TorchBackend(torch_device(device))


def torch_device(value: Any) -> Any:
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

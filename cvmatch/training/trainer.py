"""The state of a training run, and its step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from cvmatch.nets.networks import build_network
from cvmatch.training.batches import Batches
from cvmatch.training.export import export
from cvmatch.training.losses import build_objective
from cvmatch.training.optimiser import Muon
from cvmatch.training.pairs import PairSet
from cvmatch.training.recipe import Recipe
from cvmatch.training.validation import Scores, validate

_STEPS_BEFORE_CAPTURE = 3  # in which cuDNN picks its kernels


class Trainer(nn.Module):
    """Its state dict and the step number are all that a run needs to carry on."""

    suffix = ".onnx"  # of the model file
    shows_progress = False  # of any long work that comes before the first step

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.recipe, self.device = recipe, device
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            self.network, self.objective = self._build()
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        rate, decay = recipe.training.learning_rate, recipe.training.weight_decay
        self.optimiser = Muon(
            [
                (parameter, *((rate * recipe.deepcd.modulation_rate, 0.0) if "modulation" in name else (rate, decay)))
                for name, parameter in self.named_parameters()
            ]
        )

    def run(self, data: PairSet, first_step: int = 0) -> Iterator[tuple[int, Tensor]]:
        """Train, yielding the number of steps done and the last loss, which stays on the device."""
        settings = self.recipe.training
        batches = self._batches(data, first_step)
        progress, loss = torch.zeros((), device=self.device), torch.zeros((), device=self.device)
        on_gpu = self.device.type == "cuda"

        def step() -> None:
            batch = batches.draw()
            with torch.autocast(self.device.type, torch.bfloat16, enabled=half_precision, cache_enabled=False):
                outputs = self.network(batch.patches)
            value = self.objective(outputs, batch, progress)
            gradients = torch.autograd.grad(value, list(self.parameters()), materialize_grads=True)
            self.optimiser.step(gradients, progress)
            loss.copy_(value.detach())

        half_precision = on_gpu and torch.cuda.get_device_capability(self.device) >= (8, 0)
        advance = _graphed(step, self.device) if on_gpu else step
        for number in range(first_step, settings.steps):
            batches.shuffle(self.recipe.seed, number)
            progress.fill_((number + 0.5) / settings.steps)
            advance()
            yield number + 1, loss

    def export(self) -> Any:
        """The model so far, with the `content` of its file and a `checksum`."""
        return export(self.network)

    def validate(self, model: Any, data: PairSet) -> dict[str, Scores]:
        return validate(model, data)

    def _build(self) -> tuple[Any, nn.Module]:
        """The network and its objective."""
        return build_network(self.recipe.kind, self.recipe.network), build_objective(self.recipe)

    def _batches(self, data: PairSet, first_step: int) -> Batches:
        settings = self.recipe.training
        mirror = self.recipe.supervision != "surrogates"  # a seed's mirror image would be another class
        return Batches(data, settings.batch, settings.scenes_per_batch, mirror, self.device)


def _graphed(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """The step as a CUDA graph. Its few hundred kernels take less time to run than Python takes to launch them."""
    graph, stream, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(device), 0

    def advance() -> None:
        nonlocal calls
        calls += 1
        if calls <= _STEPS_BEFORE_CAPTURE:
            torch.cuda.synchronize(device)
            with _fastest_kernels(), torch.cuda.stream(stream):
                step()
            torch.cuda.synchronize(device)
            return
        if calls == _STEPS_BEFORE_CAPTURE + 1:
            with _fastest_kernels(), torch.cuda.graph(graph, stream=stream):
                step()
        graph.replay()

    return advance


@contextmanager
def _fastest_kernels() -> Iterator[None]:
    """For the block alone: TensorFloat-32 products, and convolutions chosen by trial."""
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.benchmark
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.benchmark = before

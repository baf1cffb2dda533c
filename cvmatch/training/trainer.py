"""The state of a training run, and its step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cvmatch.training.batches import Batches
from cvmatch.training.export import export
from cvmatch.training.losses import build_objective, imitation_loss
from cvmatch.training.network import Network
from cvmatch.training.optimiser import Muon
from cvmatch.training.pairs import PairSet
from cvmatch.training.precision import half_precision
from cvmatch.training.recipe import Recipe
from cvmatch.training.validation import Scores, validate

_STEPS_BEFORE_CAPTURE = 3  # in which cuDNN picks its kernels
Forward = Callable[[Tensor], Any]  # from a batch's inputs to what the objective takes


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

        def step(forward: Forward) -> None:
            batch = batches.draw()
            with half_precision(self.device):
                outputs = forward(batch.patches)
            value = self.objective(outputs, batch, progress)
            if batch.labels is not None:
                value = value + self.recipe.teacher.weight * imitation_loss(outputs[0], batch.labels)
            gradients = torch.autograd.grad(value, list(self.parameters()), materialize_grads=True)
            self.optimiser.step(gradients, progress)
            loss.copy_(value.detach())

        for end, forward in self._phases():
            advance: Callable[[], None] = partial(step, forward)
            advance = _graphed(advance, self.device) if self.device.type == "cuda" else advance
            for number in range(first_step, end):
                batches.shuffle(self.recipe.seed, number)
                progress.fill_((number + 0.5) / settings.steps)
                advance()
                yield number + 1, loss
            first_step = max(first_step, end)

    def export(self) -> Any:
        """The model so far, with the `content` of its file and a `checksum`."""
        return export(self.network)

    def validate(self, model: Any, data: PairSet) -> dict[str, Scores]:
        return validate(model, data)

    def _build(self) -> tuple[Any, nn.Module]:
        """The network and its objective."""
        return Network(self.recipe.kind, self.recipe.network), build_objective(self.recipe)

    def _phases(self) -> list[tuple[int, Forward]]:
        """The step at which each ends. An 8-bit network spends the last one getting used to rounding."""
        steps, share = self.recipe.training.steps, self.recipe.training.rounded * (self.recipe.network.bits == 8)
        return [(round(steps * (1 - share)), self.network), (steps, partial(self.network, rounded=True))]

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
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # From torch 2.9 on, reading the old flag raises once anyone has set the new one.
    flag, fastest = ("fp32_precision", "tf32") if hasattr(matmul, "fp32_precision") else ("allow_tf32", True)
    precision, benchmark = getattr(matmul, flag), cudnn.benchmark
    setattr(matmul, flag, fastest)
    cudnn.benchmark = True
    try:
        yield
    finally:
        setattr(matmul, flag, precision)
        cudnn.benchmark = benchmark

"""What training minimises. An objective is a module that turns a network's outputs for a batch into one number."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, softplus

from cvmatch.nets.architecture import BITS
from cvmatch.training.batches import Batch
from cvmatch.training.modulation import Modulation
from cvmatch.training.recipe import Recipe, Training

_FAR = 10.0  # beyond any distance between unit vectors
_LOGIT_SCALE = 20.0


def squared_distances(rows: Tensor) -> Tensor:
    """b x b, from each pair's first unit row to each pair's second."""
    first, second = rows.chunk(2)
    return (2 - 2 * first @ second.T).clamp(min=1e-4)


def ranking_loss(distances: Tensor, same: Tensor, settings: Training) -> Tensor:
    """How far each matching distance is from beating the smallest other one in its row and column.

    The smallest is a soft minimum, so the next hardest negatives count too.
    """
    closeness = distances.masked_fill(same, _FAR) / -settings.temperature
    hardest = torch.logaddexp(closeness.logsumexp(0), closeness.logsumexp(1)) * -settings.temperature
    excess = (distances.diagonal() - hardest + settings.margin) / settings.softness
    return (2 * torch.sigmoid(excess) ** 2 if settings.loss == "softpn" else softplus(excess)).mean()


def imitation_loss(descriptors: Tensor, labels: Tensor) -> Tensor:
    """One less the cosine between a unit descriptor and its label. Those with no label count as 0 in the mean."""
    targets = normalize(labels.float())
    return ((targets - descriptors) * targets).sum(1).mean()


class Ranking(nn.Module):
    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.settings = recipe.training

    def forward(self, outputs: tuple[Tensor, ...], batch: Batch, progress: Tensor) -> Tensor:
        return ranking_loss(squared_distances(outputs[0]).sqrt(), batch.same, self.settings)


class Joint(nn.Module):
    """DeepCD's loss on the leading and on the fused distance, and a term for each way of using the bits alone."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.settings, self.weights = recipe.training, recipe.deepcd
        self.modulation = Modulation(recipe.training.batch) if recipe.deepcd.modulation else None

    def forward(self, outputs: tuple[Tensor, ...], batch: Batch, progress: Tensor) -> Tensor:
        steepness = self.weights.steepness**progress
        leading = squared_distances(outputs[0])
        compact, complementary = (squared_distances(_soft_bits(values, steepness)) for values in outputs[1:])
        if self.modulation is not None:
            complementary = self.modulation(complementary, torch.cat([leading.diagonal(), complementary.diagonal()]))
        # Each is a squared distance from 0 to 4.
        terms = (
            (1.0, leading),
            (self.weights.fused, (leading * complementary).sqrt()),
            (self.weights.binary, (compact + complementary) / 2),
            (self.weights.compact, compact),
        )
        losses = [weight * ranking_loss(term.sqrt(), batch.same, self.settings) for weight, term in terms if weight]
        return torch.stack(losses).sum() / sum(weight for weight, _ in terms)


class Classification(nn.Module):
    """Tells surrogate classes apart, with layers that are dropped after training."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        width, hidden = recipe.network.width, recipe.surrogates.hidden
        self.hidden = nn.Sequential(nn.Linear(width, hidden, bias=False), nn.ReLU()) if hidden else nn.Identity()
        self.classes = nn.Linear(hidden or width, recipe.surrogates.classes, bias=False)

    def forward(self, outputs: tuple[Tensor, ...], batch: Batch, progress: Tensor) -> Tensor:
        logits = _LOGIT_SCALE * normalize(self.hidden(outputs[0])) @ normalize(self.classes.weight).T
        return cross_entropy(logits, batch.places[:, 0].long().repeat(2))


def build_objective(recipe: Recipe) -> nn.Module:
    if recipe.supervision == "surrogates":
        return Classification(recipe)
    return Joint(recipe) if recipe.kind == "deepcd" else Ranking(recipe)


def _soft_bits(values: Tensor, steepness: Tensor) -> Tensor:
    """Unit rows that tend to the values' signs as the sigmoid steepens."""
    return normalize(torch.tanh(normalize(values) * (steepness * BITS**0.5)))

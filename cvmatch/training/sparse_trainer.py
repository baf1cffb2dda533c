"""Training a sparse-code model: the dictionary first, without labels, and then the network on pairs of codes."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from cvmatch.descriptors.sparse.model import SparseModel
from cvmatch.descriptors.sparse.network import SparseNetwork
from cvmatch.descriptors.sparse.runtime import Encoder, encoder_of, judge_of
from cvmatch.training.batches import Batch, Batches
from cvmatch.training.losses import ranking_loss, squared_distances
from cvmatch.training.optimiser import Muon
from cvmatch.training.pairs import PairSet
from cvmatch.training.recipe import Training
from cvmatch.training.sparse_dictionary import Codes, learn_atoms, learn_whitening
from cvmatch.training.sparse_recipe import SparseRecipe
from cvmatch.training.trainer import Forward, Trainer
from cvmatch.training.validation import Scores, score_pairs

_RIVALS_SHARE = 0.1  # at the threshold, this share of all other pairs weighs as much as the matching ones
_THRESHOLD = 0.9  # the distance that should part matching pairs from others
_FAR = 10.0


class SparseTrainer(Trainer):
    suffix = ".npz"
    recipe: SparseRecipe
    network: SparseNetwork

    def __init__(self, recipe: SparseRecipe, device: torch.device) -> None:
        super().__init__(recipe, device)
        # Muon's steps have one size, so each rate follows the scale of its weights. The first layer's inputs are small.
        last = len(self.network.layers) - 1
        gains = {"projection.weight": 1.0, "layers.0.weight": 8.0, f"layers.{last}.weight": 0.05}
        settings, entries = recipe.training, []
        for name, parameter in self.network.named_parameters():
            gain = gains.get(name, 0.1 if name.endswith("bias") else 0.5)
            entries.append((parameter, settings.learning_rate * gain, settings.weight_decay))
        self.optimiser = Muon(entries)

    def export(self) -> SparseModel:
        return self.network.export()

    def validate(self, model: SparseModel, data: PairSet) -> dict[str, Scores]:
        encode, judge = encoder_of(model), judge_of(model)

        def compare(*patches: np.ndarray) -> dict[str, np.ndarray]:
            codes = [encode(some) for some in patches]
            query, train = map(judge.prepare, codes)
            everyone = np.arange(len(train))
            return {
                "network": np.stack([judge(query, train, np.full_like(everyone, n), everyone) for n in everyone]),
                "L2 on projections": _distances(query[:, : judge.width], train[:, : judge.width]),
                "L2 on codes": _distances(*codes),
            }

        return score_pairs(data, compare)

    def _build(self) -> tuple[SparseNetwork, nn.Module]:
        network = SparseNetwork(self.recipe.network)
        first, last = (network.get_parameter(f"layers.{n}.weight") for n in (0, len(network.layers) - 1))
        with torch.no_grad():
            for name, parameter in network.layers.named_parameters():
                parameter.zero_() if name.endswith("bias") else nn.init.kaiming_normal_(parameter)
            # The first layer starts by looking mostly at the codes' difference, and the whole as a factor of 1.
            left, right = first.normal_().chunk(2, 1)
            right.mul_(0.6).sub_(left, alpha=0.8)
            last.zero_()
        return network, _Judging(network, self.recipe.training)

    def _phases(self) -> list[tuple[int, Forward]]:
        return [(self.recipe.training.steps, self.network)]

    def _batches(self, data: PairSet, first_step: int) -> Batches:
        return _CodeBatches(data, self._codes(data, first_step == 0), self.recipe.training, self.device)

    def _codes(self, data: PairSet, learn: bool) -> Codes:
        shape, settings, network = self.recipe.network, self.recipe.dictionary, self.network
        random = np.random.default_rng(self.recipe.seed)
        # Coding is the slow part, so each scene is mirrored or not once and for all.
        mirrored = np.zeros((len(data.patches), 1, 1), bool)
        for group in data.groups():
            mirrored[data.pairs[group]] = random.random() < 0.5
        patches = np.where(mirrored, data.patches[:, 0, ::-1], data.patches[:, 0])
        if learn:
            whitening = learn_whitening(patches, shape, settings, random)
            network.whitening.copy_(torch.from_numpy(whitening))
            atoms = learn_atoms(patches, whitening, shape, settings, random, self.device, self.shows_progress)
            network.atoms.copy_(torch.from_numpy(atoms))
        encoder = Encoder(network.whitening.cpu().numpy(), network.atoms.cpu().numpy(), shape.penalty, shape.ridge)
        return Codes(encoder, patches, shape.atoms, self.device, self.shows_progress)


class _CodeBatches(Batches):
    def __init__(self, data: PairSet, codes: Codes, settings: Training, device: torch.device) -> None:
        super().__init__(
            replace(data, patches=data.patches[:0]), settings.batch, settings.scenes_per_batch, False, device
        )
        self.codes = codes

    def _inputs(self, indices: Tensor, for_mirror: Tensor) -> Tensor:
        return self.codes[indices.flatten()]


class _Judging(nn.Module):
    """The projections learn to rank. The layers learn to rank better, and to keep to one threshold."""

    ranks: Tensor
    weights: Tensor

    def __init__(self, network: SparseNetwork, settings: Training) -> None:
        super().__init__()
        self.judged, self.settings = (network,), settings  # in a tuple, so that its weights are not saved twice
        # Rivals of ranks 0, 1, 2, 4, ... each stand for those up to the next. From the hardest alone, the layers
        # would learn that a distant pair must be a matching one.
        ranks = torch.tensor([0, *(1 << power for power in range((settings.batch - 1).bit_length()))])
        self.register_buffer("ranks", ranks, persistent=False)
        self.register_buffer("weights", ranks.diff(append=torch.tensor([settings.batch])).float(), persistent=False)

    def forward(self, projections: Tensor, batch: Batch, progress: Tensor) -> Tensor:
        (network,) = self.judged
        coarse, (first, second) = squared_distances(projections).sqrt(), projections.chunk(2)
        own = torch.arange(len(first), device=first.device)[:, None]
        ranked, others = (part.index_select(1, self.ranks) for part in coarse.masked_fill(batch.same, _FAR).sort(1))
        seconds = second.index_select(0, torch.cat([own, others], 1).flatten()).unflatten(0, (len(first), -1))
        judged = network.raw_distances(first[:, None].expand_as(seconds), seconds)
        partner, rivals = judged[:, 0], judged[:, 1:].masked_fill(batch.same.gather(1, others), _FAR)
        network.power.lerp_(_gap(ranked) / _gap(rivals), 0.02)
        softness, temperature = self.settings.softness, self.settings.temperature
        nearest = (self.weights.log() - rivals / temperature).logsumexp(1) * -temperature
        return (
            ranking_loss(coarse, batch.same, self.settings)
            + softplus((partner - nearest + self.settings.margin) / softness).mean()
            + softplus((partner - _THRESHOLD) / softness).mean()
            + (softplus((_THRESHOLD - rivals) / softness) @ self.weights).mean() / (_RIVALS_SHARE * len(first))
        )


def _gap(rivals: Tensor) -> Tensor:
    """The mean logarithm of what a ratio test would see where the partner is missing."""
    return rivals.detach().sort(1).values[:, :2].add(1e-3).log().diff().mean() + 1e-6


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1) - 2 * first @ second.T
    return np.sqrt(np.maximum(squares, 0))

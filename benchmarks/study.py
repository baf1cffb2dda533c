"""The tables and pictures of the studies on descriptors, in docs/studies.

    python benchmarks/study.py SEQUENCES OUTPUT [PART ...]

SEQUENCES holds the Oxford set, and any HPatches sequences. The part `atoms` reads models named ATOMS-ARCHITECTURE.npz,
with their cards, from OUTPUT; the part `times` needs the results of `sequences` there, and an idle machine.
"""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
import yaml

import cvmatch
from cvmatch import evaluation
from cvmatch.core.files import MODELS
from cvmatch.evaluation import plots
from cvmatch.evaluation.tables import format_table
from cvmatch.nets.model_file import ModelFile
from cvmatch.nets.networks import multiply, run_stages
from cvmatch.nets.resnet import LAYERS, pooled_rows

PHOTOS = ("aloeL.jpg", "box_in_scene.png", "building.jpg", "leuvenA.jpg")
PUBLISHED = ("pixels", "sift", "cnn-imagenet", "cnn-unsupervised", "cnn")  # the paper's four, and the default network


class UnsupervisedLayer(cvmatch.CNN):
    """The unsupervised network up to one of its convolutions."""

    def __init__(self, depth):
        super().__init__(model="unsupervised")
        model = ModelFile.read(MODELS / "unsupervised.onnx", "cnn")
        ends = [n + 1 for n, stage in enumerate(model.stages) if stage.layer.type == "conv"]
        *stages, self.last = model.stages[: ends[depth - 1]]
        self.stages = [*stages, replace(self.last, output="rows")]
        self.weights = {name: [torch.tensor(part) for part in parts[:2]] for name, parts in model.weights.items()}
        self._width = self._rows(np.zeros((1, self._side, self._side), np.float32)).shape[1]

    def _rows(self, patches):
        (maps,) = run_stages(self.stages, torch.from_numpy(patches), self._apply)
        return pooled_rows(maps.reshape(-1, *self.last.output_shape[1:])).numpy()

    def _apply(self, stage, values):
        return multiply(stage, values, *self.weights[stage.name]).relu()


def oxford(scenes):
    return [scene for scene in scenes if not scene.name.startswith(("i_", "v_"))]


def sequences(scenes, output):
    report = evaluation.evaluate_images(scenes, evaluation.METHODS, progress=True)
    report.save(output / "sequences")
    names = {scene.name for scene in oxford(scenes)}
    alone = evaluation.ImageReport([row for row in report.rows if row["scene"] in names], {})
    return f"{report}\n\nOxford alone\n{alone}"


def photos(scenes, output):
    with TemporaryDirectory() as folder:
        for name in PHOTOS:
            shutil.copy(Path(__file__).parents[1] / "data" / name, folder)
        warped = evaluation.warp_photos(folder, max_side=640)
        report = evaluation.evaluate_images(warped, evaluation.METHODS, nfeatures=500, progress=True)
    report.save(output / "photos")
    return report


def regions(scenes, output):
    return evaluation.evaluate_images(oxford(scenes), PUBLISHED, detector=cv2.MSER.create(), progress=True)


def on_few_regions(scenes, methods, **options):
    some = [scene._replace(changes=scene.changes[1::2]) for scene in oxford(scenes)]
    report = evaluation.evaluate_images(some, methods, detector=cv2.MSER.create(), nfeatures=250, **options)
    return {row["method"]: row["mAP"] for row in report.summary()}


def sizes(scenes, output):
    factors = (0.25, 0.5, 1, 1.5, 2, 3, 4)
    return format_table(
        [{"magnification": f"{k:g}"} | on_few_regions(scenes, PUBLISHED, magnification=k) for k in factors], 1
    )


def layers(scenes, output):
    rows = [{"network": "unsupervised"} | on_few_regions(scenes, {LAYERS[n]: UnsupervisedLayer(n) for n in (1, 2, 3)})]
    for side in (32, 64, 96):
        methods = {layer: cvmatch.CNN(model="imagenet", layer=layer, patchSize=side) for layer in LAYERS}
        rows.append({"network": f"ResNet-18, {side} px"} | on_few_regions(scenes, methods))
    return format_table(rows, 1)


def patches(scenes, output):
    report = evaluation.evaluate_patches(evaluation.cut_patch_pairs(scenes), evaluation.METHODS, progress=True)
    report.save(output / "patches")
    return f"{report}\n{report.settings}"


def atoms(scenes, output):
    pairs, rows = evaluation.cut_patch_pairs(scenes), []
    for path in sorted(output.glob("[0-9]*-*.npz")):
        scores = yaml.safe_load(path.with_suffix(".card.yaml").read_text())["validation"]
        errors = {name: row["error_at_95_recall_percent"] for name, row in scores.items()}
        (real,) = evaluation.evaluate_patches(pairs, f"sparse:{path}").rows
        rows.append({"model": path.stem, **errors, "network, on sequences": real["error_at_95"]})
    return format_table(rows)


def times(scenes, output):
    some = [scene._replace(changes=scene.changes[:1]) for scene in oxford(scenes)]
    timed = evaluation.evaluate_images(some, evaluation.METHODS).summary()
    scores = json.loads((output / "sequences" / "results.json").read_text())["summary"]
    rows = [row | {key: time[key] for key in time if "_ms" in key} for row, time in zip(scores, timed, strict=True)]
    plots.save_figure(output / "time.png", plots.plot_times(rows))
    return format_table(rows, 1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sequences, photos, regions, sizes, layers, patches, atoms, times)}
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(parts):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(parts)}.")
    for name in sys.argv[3:] or parts:
        print(f"\n{name}\n{parts[name](evaluation.read_sequences(sys.argv[1]), Path(sys.argv[2]))}", flush=True)

"""Compare feature methods on your own data: read or make scenes, run a protocol, and print or save its report."""

from cvmatch.evaluation.brown import PatchPairs, read_brown, read_brown_pairs
from cvmatch.evaluation.image_protocol import evaluate_images
from cvmatch.evaluation.patch_protocol import cut_patch_pairs, evaluate_patches
from cvmatch.evaluation.reports import ImageReport, PatchReport
from cvmatch.evaluation.scenes import Change, Scene, Warped
from cvmatch.evaluation.sequences import read_sequences
from cvmatch.evaluation.synthetic import warp_photos
from cvmatch.methods import METHODS, Method, create_method

__all__ = [
    "METHODS",
    "Change",
    "ImageReport",
    "Method",
    "PatchPairs",
    "PatchReport",
    "Scene",
    "Warped",
    "create_method",
    "cut_patch_pairs",
    "evaluate_images",
    "evaluate_patches",
    "read_brown",
    "read_brown_pairs",
    "read_sequences",
    "warp_photos",
]

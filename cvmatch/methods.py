"""Methods by name: a feature object together with the matcher that suits it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2

from cvmatch.core.checks import as_choice, as_int
from cvmatch.core.errors import error
from cvmatch.descriptors.baselines import Pixels, RootSIFT
from cvmatch.descriptors.cnn import CNN
from cvmatch.descriptors.deepcd.features import DeepCD
from cvmatch.descriptors.deepcd.matcher import DeepCDMatcher
from cvmatch.descriptors.sparse.features import SparseCode
from cvmatch.descriptors.sparse.matcher import SparseCodeMatcher
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.oneway.base import OneWayDescriptorBase
from cvmatch.oneway.descriptor import OneWayDescriptor
from cvmatch.oneway.matcher import OneWayDescriptorMatcher


class Method(NamedTuple):
    """A feature object and the matcher for its descriptors, under a name."""

    name: str
    features: Any  # anything with cv2.Feature2D's methods
    matcher: Any  # anything with cv2.DescriptorMatcher's


class _Recipe(NamedTuple):
    features: Callable[..., Any]
    file_keyword: str | None = None  # that takes a model's file; the baselines have none
    matcher: Callable[..., Any] | None = None  # None is brute force under the features' own norm


_RECIPES = {
    "pixels": _Recipe(Pixels),
    "orb": _Recipe(cv2.ORB.create),
    "sift": _Recipe(cv2.SIFT.create),
    "rootsift": _Recipe(RootSIFT),
    "oneway": _Recipe(OneWayDescriptor, "base", OneWayDescriptorMatcher),
    "cnn": _Recipe(CNN, "model"),
    "cnn-accurate": _Recipe(partial(CNN, model="accurate"), "model"),
    "cnn-unsupervised": _Recipe(partial(CNN, model="unsupervised"), "model"),
    "cnn-imagenet": _Recipe(partial(CNN, model="imagenet"), "source"),
    "deepcd": _Recipe(DeepCD, "model"),
    "deepcd-compact": _Recipe(partial(DeepCD, mode="compact"), "model"),
    "deepcd-real": _Recipe(partial(DeepCD, mode="real"), "model", DeepCDMatcher),
    "sparse": _Recipe(SparseCode, "model", SparseCodeMatcher),
    "sparse-l2": _Recipe(SparseCode, "model"),
}
METHODS = tuple(_RECIPES)


def create_method(name: str, nfeatures: int = 1000, device: Any = "cpu", **options: Any) -> Method:
    """One of METHODS, or `name:file` for a model that you trained or downloaded. Options go to the features.

    The baselines describe on the CPU whatever the `device`, but every method matches on it.
    """
    kind, _, path = str(name).partition(":")
    make, keyword, matcher = _RECIPES[as_choice(kind.lower(), "method", METHODS)]
    model: dict[str, Any] = {}
    if keyword:
        options["device"] = device
        model = {keyword: OneWayDescriptorBase.load(path) if keyword == "base" else path} if path else {}
    elif path:
        raise error(f"{kind} has no model file to take, so write {kind}, not {name}")
    features = make(as_int(nfeatures, "nfeatures", 1), **model | options)
    if matcher is None:
        return Method(name, features, BFMatcher(features.defaultNorm(), device=device))
    # DeepCD's matcher reads the descriptors alone; the others need the model that made them.
    return Method(name, features, matcher(**({} if matcher is DeepCDMatcher else model), device=device))

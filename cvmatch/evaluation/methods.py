"""The many ways in which a caller may say which methods to compare."""

from collections.abc import Iterable, Mapping
from itertools import chain, count
from typing import Any

from cvmatch.core.errors import error
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.methods import Method, create_method


def as_method(method: Any, name: str | None = None, nfeatures: int = 1000) -> Method:
    """From a name, a Method, a (features, matcher) pair, or a feature object, which gets brute-force matching."""
    if isinstance(method, str):
        method = create_method(method, nfeatures)
    if isinstance(method, Method):
        return method._replace(name=name or method.name)
    features, matcher = method if isinstance(method, tuple) and len(method) == 2 else (method, None)
    if isinstance(features, type) or not all(hasattr(features, need) for need in ("compute", "defaultNorm")):
        raise error(f"a method must be a name or a feature object such as cv2.SIFT.create(), not {features!r}")
    if matcher is None:
        matcher = BFMatcher(features.defaultNorm())
    return Method(name or type(features).__name__, features, matcher)


def as_methods(methods: Any, nfeatures: int = 1000) -> list[Method]:
    """From one method, a list of them, or a dict of them by name. Repeated names are numbered."""
    if isinstance(methods, Mapping):
        given = [as_method(method, str(name), nfeatures) for name, method in methods.items()]
    else:
        is_pair = isinstance(methods, tuple) and len(methods) == 2 and hasattr(methods[1], "knnMatch")
        is_one = is_pair or isinstance(methods, str | Method) or not isinstance(methods, Iterable)
        given = [as_method(method, None, nfeatures) for method in ([methods] if is_one else methods)]
    if not given:
        raise error("methods is empty; name at least one")
    named: dict[str, Method] = {}
    for method in given:
        names = chain([method.name], (f"{method.name} {n}" for n in count(2)))
        name = next(name for name in names if name not in named)
        named[name] = method._replace(name=name)
    return list(named.values())

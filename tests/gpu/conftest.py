import pytest

torch = pytest.importorskip("torch")


def pytest_collection_modifyitems(items):
    """Drops the combinations of parameters that no machine could run."""

    def is_possible(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        barred = [{"kernels": "fused"}, *(mark.kwargs for mark in item.iter_markers("never_on_cpu"))]
        return given.get("device") != "cpu" or not any(values.items() <= given.items() for values in barred)

    items[:] = filter(is_possible, items)


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    """A torch.device, which selects the torch path even on the CPU."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch.device("cuda", 0) if request.param == "cuda" else torch.device("cpu")


@pytest.fixture(params=["plain", "fused"])
def kernels(request, device, monkeypatch):
    """Each of a GPU's two ways to search."""
    from cvmatch.gpu import tensors

    if request.param == "plain":
        monkeypatch.setattr(tensors, "fused_kernels", lambda device: None)
    elif tensors.fused_kernels(device) is None:
        pytest.skip("needs Triton and a CUDA device")


@pytest.fixture
def small_tiles(monkeypatch):
    """Makes small inputs take many tiles and batches."""
    from cvmatch.gpu.search import TILE

    for kind in TILE:
        monkeypatch.setitem(TILE, kind, 20_000)


@pytest.fixture(params=["tf32", "bfloat16", "autocast", "half sums", "deterministic", "float64 default"])
def torch_setting(request, device):
    """A setting that a user's own code might have made. It must still hold after the test."""
    backends = torch.backends.cuda.matmul
    if request.param == "autocast":
        with torch.autocast(device.type, torch.bfloat16):
            yield request.param
            assert torch.is_autocast_enabled(device.type)
        return
    precision = torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
    read, write, value = {
        "tf32": (*precision, "high"),
        "bfloat16": (*precision, "medium"),
        "half sums": (
            lambda: backends.allow_fp16_accumulation,
            lambda flag: setattr(backends, "allow_fp16_accumulation", flag),
            True,
        ),
        "deterministic": (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms, True),
        "float64 default": (torch.get_default_dtype, torch.set_default_dtype, torch.float64),
    }[request.param]
    before = read()
    write(value)
    yield request.param
    after = read()
    write(before)
    assert after == value

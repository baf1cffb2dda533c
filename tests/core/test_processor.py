import pytest
from llvmlite import binding, ir
from numba import config

from cvmatch.kernels import dots
from cvmatch.kernels.processor import has_feature, selects_dot_product

ARM = "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("features", "usable"),
    [
        ("+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma,+f16c,+avx512f,+avx512vnni", ["avx", "avx2", "avx512vnni"]),
        ("+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma,+f16c,+avx512vnni,-avx512f", ["avx", "avx2"]),
        ("+ssse3,+sse4.1,+sse4.2,+avx,+avx2,-avx", []),
    ],
)
def test_a_feature_goes_with_those_that_it_builds_on(monkeypatch, features, usable):
    monkeypatch.setattr(config, "CPU_FEATURES", features)
    has_feature.cache_clear()
    found = [name for name in ("avx", "avx2", "avx512vnni") if has_feature(name)]
    has_feature.cache_clear()
    assert found == usable


def test_arms_dot_product_is_known_by_the_processors_name():
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    names = "generic", "cortex-a72", "cortex-a76", "cortex-a78"
    assert [selects_dot_product(ARM, name, "+neon,+crc") for name in names] == [False, False, True, True]

    module, words = ir.Module(), ir.VectorType(ir.IntType(32), 4)
    function = ir.Function(module, ir.FunctionType(words, [words] * 3), "products")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(dots._sdot(builder, *function.args))
    machine = binding.Target.from_triple(ARM).create_target_machine("cortex-a76", "+neon,+crc")
    assert "sdot" in machine.emit_assembly(binding.parse_assembly(str(module)))

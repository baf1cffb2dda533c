"""What the code that Numba makes may use. An instruction that LLVM cannot select aborts the whole process."""

from functools import cache

from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features

# Turning a feature off turns off all that build on it, whether or not they are listed.
_BUILDS_ON = {
    "avx": ("ssse3", "sse4.1", "sse4.2"),
    "avx2": ("avx",),
    "avxvnni": ("avx2",),
    "avx512f": ("avx2", "fma", "f16c"),
}
_BYTE_PRODUCTS = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @products(<16 x i8> %left, <16 x i8> %right) {
  %wide_left = sext <16 x i8> %left to <16 x i32>
  %wide_right = sext <16 x i8> %right to <16 x i32>
  %products = mul <16 x i32> %wide_left, %wide_right
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


@cache
def has_feature(name: str) -> bool:
    """Whether Numba compiles with an LLVM feature, such as "avx512vnni". On some virtual machines it masks AVX."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    if name == "dotprod":
        triple = binding.get_process_triple()
        processor = binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
        return triple.startswith(("aarch64", "arm64")) and selects_dot_product(triple, processor, features)
    last_word = {feature[1:]: feature[:1] for feature in features.split(",")}
    needed = _BUILDS_ON.get(name, ("avx512f",) if name.startswith("avx512") else ())
    return last_word.get(name) == "+" and all(map(has_feature, needed))


def selects_dot_product(triple: str, processor: str, features: str) -> bool:
    """On Arm, LLVM infers it from the processor's name and does not list it. So see whether it uses it unasked."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(triple).create_target_machine(processor, features)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_BYTE_PRODUCTS))

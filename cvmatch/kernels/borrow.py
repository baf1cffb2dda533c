"""Arrays without reference counts, for kernels that slice them or pass them to helpers in inner loops.

Numba counts references with atomic instructions, which are slow, and slower still when threads share the array.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    for position, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        item = _uncounted(context, builder, member, builder.extract_value(value, position))
        value = builder.insert_value(value, item, position)
    return value


@intrinsic
def borrowed(typing: Any, value: Any) -> Any:
    """The same array, or tuple of arrays and numbers. Use it only on a kernel's arguments, and never return it."""
    return value(value), lambda context, builder, _, values: _uncounted(context, builder, value, values[0])

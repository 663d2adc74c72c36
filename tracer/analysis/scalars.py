"""A few bytes as the number that they are, or most likely are."""

import numpy as np

_SHOWN_BYTES = 32
_ADDRESSES = range(1 << 40, 1 << 47)  # as a double, it would be less than 1e-308


def scalar_text(value: bytes, dtype: str = "") -> str:
    if dtype and len(value) % np.dtype(dtype).itemsize == 0:
        return ", ".join(map(str, np.frombuffer(value, dtype)))
    if len(value) in (4, 8):
        whole, real = (np.frombuffer(value, f"{kind}{len(value)}")[0] for kind in "if")
        if int(whole) in _ADDRESSES:
            return hex(whole)
        # Many negative integers look like a NaN, but arithmetic makes only those with no payload.
        is_special = not np.isfinite(real) and not any(value[:-2])
        is_real = abs(int(whole)) >= 1 << 23 and 1e-12 < abs(float(real)) < 1e12
        return f"{real!s} or {whole}" if is_real or is_special else str(whole)
    if len(value) in (1, 2):
        return str(int.from_bytes(value, "little", signed=True))
    return f"<{value[:_SHOWN_BYTES].hex()}{'…' * (len(value) > _SHOWN_BYTES)}>"

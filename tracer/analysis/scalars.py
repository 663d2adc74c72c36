"""A few bytes as the number that they are, or most likely are."""

import numpy as np

_SHOWN_BYTES = 32


def scalar_text(value: bytes, dtype: str = "") -> str:
    if dtype and len(value) % np.dtype(dtype).itemsize == 0:
        return ", ".join(map(str, np.frombuffer(value, dtype)))
    if len(value) in (4, 8):
        whole, real = (np.frombuffer(value, f"{kind}{len(value)}")[0] for kind in "if")
        is_real = abs(int(whole)) >= 1 << 23 and 1e-12 < abs(float(real)) < 1e12
        return f"{real!s} or {whole}" if is_real else str(whole)
    return f"<{value[:_SHOWN_BYTES].hex()}{'…' * (len(value) > _SHOWN_BYTES)}>"

"""Multiplies two NumPy matrices, on the interpreter."""

from pathlib import Path

import numpy as np
import tilec

kernels = tilec.load(Path(__file__).with_name("layer.tile"))
a = np.arange(6, dtype=np.float32).reshape(2, 3)
print(kernels.matmul(a, a.T).tolist())

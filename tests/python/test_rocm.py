"""Arrays on an AMD card, through the stand-in for HIP. Run as a program, this is the user's side."""

import ctypes
import os
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import tilec

STAND_IN = Path(tilec.__file__).parents[2] / "bin" / "stand-in-hip" / "libamdhip64.so.7"
ROCM = 10


class RocmArray:
    """Has the stand-in's memory, and NumPy's capsule for it with the device changed."""

    def __init__(self, values):
        memory = ctypes.POINTER(ctypes.c_float)()
        hip = ctypes.CDLL(str(STAND_IN))
        hip.hipMallocFromPoolAsync(ctypes.byref(memory), ctypes.c_size_t(4 * len(values)))
        self.values = np.ctypeslib.as_array(memory, (len(values),))
        self.values[:] = values
        self.streams = []

    def __dlpack_device__(self):
        return ROCM, 1

    def __dlpack__(self, stream):
        self.streams.append(stream)
        capsule = self.values.__dlpack__()
        pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
        pointer_of.restype = ctypes.POINTER(ctypes.c_int)
        pointer_of(ctypes.py_object(capsule), b"dltensor")[2] = ROCM
        pointer_of(ctypes.py_object(capsule), b"dltensor")[3] = 1
        return capsule


@unittest.skipUnless(STAND_IN.exists(), "the tests' stand-in for HIP is not built")
class Rocm(unittest.TestCase):
    def test_arrays_run_on_their_card_and_stream(self):
        card = {"CUDA_VISIBLE_DEVICES": "", "ARCHITECTURE": "gfx1100", "TRACE": "1"}
        card["LD_LIBRARY_PATH"] = str(STAND_IN.parent)
        # Python's own search path would otherwise come first, and ROCm's libraries may be on it.
        command = ["/lib64/ld-linux-x86-64.so.2", "--inhibit-rpath", "", sys.executable, __file__]
        ran = subprocess.run(command, env=os.environ | card, capture_output=True, text=True, check=False)
        # To DLPack, ROCm's default stream is 0, where CUDA's is 1.
        self.assertEqual(ran.stdout, "[2. 4. 6.] [ 4.  8. 12.] [0, 112]\n", ran.stderr)
        actions = [
            f"{action} on GPU 1, stream {stream}" for stream in ("(nil)", "0x70") for action in ("launch", "wait")
        ]
        self.assertEqual(ran.stderr.splitlines(), actions)


if __name__ == "__main__":
    twice = tilec.compile(
        "kernel twice(x: f32[N]) -> (y: f32[N]) { parallel n in tiles(N) { y[n] = 2 * x[n]; } }"
    ).twice
    x, y, z = RocmArray([1, 2, 3]), RocmArray([0, 0, 0]), RocmArray([0, 0, 0])
    twice(x, out=y)
    twice(y, out=z, stream=0x70)
    print(y.values, z.values, y.streams)

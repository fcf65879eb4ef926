import importlib.util
import os
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import tilec

SAMPLES = Path(__file__).resolve().parents[2] / "samples"
ADD = tilec.load(SAMPLES / "elementwise.tile").add
MATMUL = tilec.load(SAMPLES / "matmul.tile").matmul

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def needs(library):
    return unittest.skipIf(importlib.util.find_spec(library) is None, f"needs {library}")


class Any(unittest.TestCase):
    def test_importing_tilec_imports_no_array_library(self):
        probe = "import sys, tilec; print({'torch', 'cupy', 'jax', 'numpy'} & sys.modules.keys())"
        self.assertEqual(subprocess.check_output([sys.executable, "-c", probe], text=True), "set()\n")

    def test_the_sample_runs_from_another_folder(self):
        environment = os.environ | {"PYTHONPATH": str(Path(tilec.__file__).parents[1])}
        command = [sys.executable, SAMPLES / "python" / "with_numpy.py"]
        printed = subprocess.check_output(command, cwd="/", env=environment, text=True)
        self.assertEqual(printed, "[[5.0, 14.0], [14.0, 50.0]]\n")

    def test_an_unknown_library_from_before_versions_needs_only_out(self):
        class Foreign:
            def __init__(self, *values):
                self.data = np.array(values, np.float32)
                self.__dlpack_device__ = self.data.__dlpack_device__

            def __dlpack__(self, stream=None):
                return self.data.__dlpack__()

        x = Foreign(1, 2)
        self.assertEqual(ADD(x, x, out=Foreign(0, 0)).data.tolist(), [2, 4])
        with self.assertRaisesRegex(tilec.Error, "cannot allocate 'z' as a .*Foreign"):
            ADD(x, x)

    def test_a_table_of_functions_may_lack_the_optional_one(self):
        # Stands in for a PyTorch whose DLPack table has only its version.
        probe = """
import ctypes, sys, unittest.mock, numpy, tilec
table, name = (ctypes.c_uint64 * 7)(1), b"dlpack_exchange_api"
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
class Tensor(numpy.ndarray):
    __dlpack_c_exchange_api__ = ctypes.pythonapi.PyCapsule_New(table, name, None)
    requires_grad = False
    detach = numpy.ndarray.view
torch = sys.modules["torch"] = unittest.mock.Mock(Tensor=Tensor)
torch.autograd.forward_ad._current_level = -1
x, z = numpy.ones((2, 2), "f4").view(Tensor)
print(tilec.load(sys.argv[1]).add(x, x, out=z).tolist())
"""
        printed = subprocess.check_output([sys.executable, "-c", probe, SAMPLES / "elementwise.tile"], text=True)
        self.assertEqual(printed, "[2.0, 2.0]\n")


@needs("jax")
class Jax(unittest.TestCase):
    def test_the_same_kind_comes_out(self):
        import jax.numpy as jnp

        a = jnp.arange(6, dtype=jnp.bfloat16).reshape(2, 3)
        c = MATMUL(a, a.T)
        self.assertEqual((type(c), c.dtype, c.device), (type(a), a.dtype, a.device))
        self.assertEqual((c + 1).tolist(), [[6, 15], [15, 51]])

    def test_results_share_no_memory(self):
        import jax.numpy as jnp

        total = tilec.compile("kernel k(x: f32[N]) -> (y: f32[]) { parallel { y[] = sum[n in N](x[n]); } }").k
        results = [total(jnp.ones(2)), total(jnp.ones(3)), jnp.zeros(())]
        self.assertEqual([float(each) for each in results], [2, 3, 0])

    def test_a_write_and_a_trace_are_refused(self):
        import jax

        x = jax.numpy.ones(4)
        with self.assertRaisesRegex(tilec.Error, "'z' is written, but JAX's arrays are immutable"):
            ADD(x, x, out=x)
        for transform in jax.grad, jax.jit:
            with self.subTest(transform), self.assertRaisesRegex(tilec.Error, "'x' is being traced"):
                transform(lambda v: ADD(v, v).sum())(x)


@needs("cupy")
class CuPy(unittest.TestCase):
    def setUp(self):
        import cupy

        if not cupy.is_available():
            self.skipTest("needs a GPU")
        self.cupy = cupy

    def test_the_same_kind_comes_out(self):
        a = self.cupy.asarray(np.arange(6, dtype=np.float16).reshape(2, 3))
        c = MATMUL(a, a.T)
        self.assertEqual((type(c), c.dtype), (type(a), a.dtype))
        self.assertEqual(c.tolist(), [[5, 14], [14, 50]])

    def test_work_goes_on_the_current_stream(self):
        x = self.cupy.asarray(np.ones(4, np.float32))
        y = self.cupy.asarray(np.zeros(4, np.float32))
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            ADD(x, x, out=y)
            graph = stream.end_capture()
            self.assertEqual(y.tolist(), [0] * 4)
            graph.launch(stream)
            self.assertEqual(y.tolist(), [2] * 4)

    @needs("torch")
    def test_another_librarys_pending_work_comes_first(self):
        import torch

        x, y = self.cupy.asarray(np.ones(4, np.float32)), torch.zeros(4, device="cuda")
        ADD(x, y)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            y.fill_(2)
            self.assertEqual(ADD(x, y).tolist(), [3] * 4)

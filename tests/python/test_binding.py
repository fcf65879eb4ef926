import ast
import ctypes
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tilec

SAMPLES = Path(__file__).resolve().parents[2] / "samples"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


class Binding(unittest.TestCase):
    def test_strided_arrays_go_in_and_a_new_one_comes_out(self):
        a, b = normal(7, 5).T, normal(7, 6)[:, ::-2]
        c = tilec.load(SAMPLES / "matmul.tile").matmul(a, b)
        self.assertEqual(c.dtype, np.float32)
        np.testing.assert_allclose(c, a @ b, atol=1e-5)

    def test_tuning_needs_a_gpu_and_launches_on_the_host_do_without(self):
        add, x = tilec.load(SAMPLES / "elementwise.tile").add, normal(9)
        with self.assertRaisesRegex(tilec.Error, "tuning needs a GPU"):
            add.tune((x, x), seconds=1)
        np.testing.assert_array_equal(add.using(tune_seconds=100)(x, x), x + x)

    def test_a_later_dlpack_is_refused(self):
        class Later:
            def __dlpack_device__(self):
                return 1, 0

            def __dlpack__(self, **options):
                capsule = normal(9).__dlpack__(**options)
                pointer_of = ctypes.pythonapi.PyCapsule_GetPointer
                pointer_of.restype = ctypes.POINTER(ctypes.c_int)
                pointer_of(ctypes.py_object(capsule), b"dltensor_versioned")[0] = 2
                return capsule

        with self.assertRaisesRegex(tilec.Error, "'y' comes as DLPack 2"):
            tilec.load(SAMPLES / "elementwise.tile").add(normal(9), Later())

    def test_out_is_filled_and_returned(self):
        x, y = normal(9), np.ones(9, np.float32)
        expected = x + y
        self.assertIs(tilec.load(SAMPLES / "elementwise.tile").add(x, y, out=x), x)
        np.testing.assert_array_equal(x, expected)

    def test_keywords_name_arguments_and_parameters(self):
        kernel = tilec.compile("""
            kernel k<NEGATE = false, F = relu>(x: f32[N], gain: f32 = 1) -> (y: f32[N], count: i32[]?) {
              parallel n in tiles(N) { y[n] = F((NEGATE ? -gain : gain) * x[n]); }
              if count { parallel { count[] = N; } }
            }""").k
        x = np.array([1, -2], np.float32)
        self.assertEqual(kernel(x).tolist(), [1, 0])
        self.assertEqual(kernel(x, 3, NEGATE=True).tolist(), [0, 6])
        self.assertEqual(kernel(gain=np.float32(0.5), x=x, F="abs").tolist(), [0.5, 1])
        self.assertEqual([result.tolist() for result in kernel(x, count=True)], [[1, 0], 2])

    def test_a_large_integer_keeps_its_value(self):
        kernel = tilec.compile("kernel k<T = f32>(x: T) -> (y: f64[]) { parallel { y[] = f64(x); } }").k
        for value, kind in (2**63, "f32"), (2**63, "u64"), (-(2**63), "i64"), (2**70, "f32"):
            self.assertEqual(kernel(value, T=kind), float(value))
        with self.assertRaisesRegex(tilec.Error, f"'x' is i64, which cannot hold {2**63}"):
            kernel(2**63, T="i64")

    def test_a_schedule_reaches_the_kernel(self):
        kernel = tilec.compile("kernel k(N: index) -> (y: i64[N]) { parallel n in tiles(N) { y[n] = n.start; } }").k
        self.assertEqual(kernel.using(["n.tile=2"])(5).tolist(), [0, 0, 2, 2, 4])

    def test_mistakes_are_named(self):
        kernels = tilec.load(SAMPLES / "elementwise.tile")
        x, frozen = normal(4), normal(4)
        frozen.flags.writeable = False
        np.testing.assert_array_equal(kernels.add(frozen, frozen), 2 * frozen)
        for error, words, call in [
            (tilec.Error, "'y'", lambda: kernels.add(x, normal(5))),
            (
                tilec.Error,
                "'z' is written, but its array is read-only",
                lambda: kernels.add(x, x, out=frozen),
            ),
            (
                tilec.Error,
                "'x' holds no element type",
                lambda: kernels.add(x.astype(complex), x),
            ),
            (tilec.Error, "GAIN", lambda: kernels.add(x, x, GAIN=2)),
            (
                TypeError,
                "'y' must be an array, not list",
                lambda: kernels.add(x, [1, 2, 3, 4]),
            ),
            (TypeError, "has 2 inputs, but was given 3", lambda: kernels.add(x, x, x)),
            (TypeError, "'x' is given twice", lambda: kernels.add(x, x, x=x)),
            (TypeError, "'z' is given twice", lambda: kernels.add(x, x, z=x, out=x)),
            (TypeError, "has 1 outputs, but was given 2", lambda: kernels.add(x, x, out=[x, x])),
            (TypeError, "'stream' must be", lambda: kernels.add(x, x, stream="current")),
            (AttributeError, "name one of: add", lambda: kernels.ad),
            (
                tilec.Error,
                r"elementwise.tile:\d+:\d+: error: index out of range in dimension 0 of 'table'",
                lambda: kernels.embedding(normal(2, 2), np.array([2])),
            ),
            (tilec.Error, "<source>:1:", lambda: tilec.compile("kernel")),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                call()

    def test_the_stubs_name_what_the_module_has(self):
        stubs = ast.parse(Path(tilec.__file__).with_name("_tilec.pyi").read_text())
        declared = {node.name: node for node in stubs.body if hasattr(node, "name")}
        self.assertEqual(declared.keys(), {name for name in dir(tilec._tilec) if not name.startswith("__")})
        for name in "Argument", "Kernel":
            members = {node.name for node in declared[name].body if not node.name.startswith("__")}
            self.assertEqual(members, {member for member in dir(getattr(tilec, name)) if not member.startswith("__")})

    def test_threads_share_a_kernel(self):
        add = tilec.load(SAMPLES / "elementwise.tile").add
        with ThreadPoolExecutor(8) as pool:
            sums = pool.map(lambda n: add(np.full(n, n), np.full(n, 1)).tolist(), range(64))
        self.assertEqual(list(sums), [[n + 1] * n for n in range(64)])

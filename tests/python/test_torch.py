import gc
import importlib.util
import runpy
import unittest
from pathlib import Path

import tilec

if importlib.util.find_spec("torch") is None:
    raise unittest.SkipTest("needs PyTorch")
import torch
from torch._dynamo.testing import CompileCounterWithBackend

SAMPLES = Path(__file__).resolve().parents[2] / "samples"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = unittest.skipUnless(DEVICE == "cuda", "needs a GPU")

LAYER = tilec.load(SAMPLES / "python" / "layer.tile")
ADD = tilec.load(SAMPLES / "elementwise.tile").add
KERNELS = tilec.compile("""
    kernel scale<NEGATE = false>(x: f32[N], bias: f32[N]?, gain: f32 = 2) -> (y: f32[N]) {
      parallel n in tiles(N) {
        var v = (NEGATE ? -gain : gain) * x[n];
        if bias { v += bias[n]; }
        y[n] = v;
      }
    }
    kernel scale_backward<NEGATE = false>(grad_y: f32[N], gain: f32 = 2) -> (grad_x: f32[N]) {
      parallel n in tiles(N) { grad_x[n] = (NEGATE ? -gain : gain) * grad_y[n]; }
    }
    kernel blind(x: f32[N]) -> (grad_x: f32[N]) { parallel n in tiles(N) { grad_x[n] = x[n]; } }
    kernel double(inout x: f32[N]) { parallel n in tiles(N) { x[n] = 2 * x[n]; } }
    kernel odd<D = 4>(x: f32[N, D], extra: index) -> (y: i32[cdiv(N, 2) + extra, min(N, 99), 2 * D], z: f32[N % 3]?) {
      parallel i in cdiv(N, 2) + extra, j in min(N, 99), d in 2 * D { y[i, j, d] = i + j + d; }
      if z { parallel i in N % 3 { z[i] = x[i, 0]; } }
    }""")

matmul = tilec.torch_operator("test::matmul", LAYER.matmul, LAYER.matmul_backward)
scale = tilec.torch_operator("test::scale", KERNELS.scale, KERNELS.scale_backward, NEGATE=True)
add = tilec.torch_operator("test::add", ADD)
double = tilec.torch_operator("test::double", KERNELS.double)


def normal(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


class Case(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        torch.compiler.reset()


class Tensors(Case):
    def test_views_go_in_and_a_tensor_comes_out(self):
        a, b = normal(72, 41, dtype=torch.bfloat16)[:, 1:].T, normal(72, 24, dtype=torch.bfloat16)
        c = tilec.load(SAMPLES / "matmul.tile").matmul(a, b)
        torch.testing.assert_close(c, (a.double() @ b.double()).bfloat16())

    def test_a_new_output_is_a_tensor_like_any_other(self):
        x = normal(0, 4)
        total = tilec.compile("kernel k(x: f32[N]) -> (y: f64[]) { parallel { y[] = sum[n in N](f64(x[n])); } }").k
        for made, shape, dtype in [
            (KERNELS.odd(normal(5, 4), 2), (5, 5, 8), torch.int32),
            (KERNELS.odd(x, 2), (2, 0, 8), torch.int32),
            (total(normal(3)), (), torch.float64),
        ]:
            self.assertEqual((type(made), made.shape, made.dtype, made.device), (torch.Tensor, shape, dtype, x.device))
            self.assertTrue(made.is_contiguous())
            self.assertEqual(made.resize_(1000).numel(), 1000)
        with torch.inference_mode():
            self.assertTrue(total(normal(3)).is_inference())

    @needs_gpu
    def test_a_new_output_comes_from_pytorchs_pool_and_goes_back(self):
        x = normal(1 << 16)
        gc.collect()
        before = torch.cuda.memory_allocated()
        y = ADD(x, x)
        self.assertEqual(torch.cuda.memory_allocated() - before, y.nbytes)
        del y
        self.assertEqual(torch.cuda.memory_allocated(), before)

    def test_out_is_written_where_it_lies(self):
        x, whole = normal(5), torch.zeros(10, device=DEVICE)
        ADD(x, x, out=whole[1::2])
        torch.testing.assert_close(whole, torch.stack([0 * x, 2 * x], 1).flatten())

    def test_a_subclass_goes_in(self):
        class Marked(torch.Tensor):
            pass

        x = normal(5)
        y = ADD(x.as_subclass(Marked), x)
        self.assertEqual((type(y), y.tolist()), (Marked, (2 * x).tolist()))

    def test_a_tensor_whose_memory_is_not_its_values_is_refused(self):
        x = normal(4)
        with self.assertRaisesRegex(tilec.Error, "'y' is a negated view"):
            ADD(x, torch.complex(x, x).conj().imag)
        for other in x.to_sparse(), x.to("meta"):
            with self.subTest(other), self.assertRaises((tilec.Error, RuntimeError, BufferError)):
                ADD(other, other)

    @needs_gpu
    def test_a_tensor_on_another_device_is_named(self):
        with self.assertRaisesRegex(tilec.Error, "'y' must be on GPU 0, but is on the host"):
            ADD(normal(4), torch.ones(4))

    @needs_gpu
    def test_work_goes_on_the_current_stream_and_is_not_awaited(self):
        x, stream = torch.zeros(1024, device="cuda"), torch.cuda.Stream()
        y = ADD(x, x)
        x.fill_(2)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(400_000_000)
            x.fill_(1)
            ADD(x, x, out=y)
            self.assertFalse(stream.query())
        stream.synchronize()
        self.assertEqual(y.tolist(), [2] * 1024)

    @needs_gpu
    def test_a_graph_captures_a_first_call(self):
        x, graph = normal(1000), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = ADD.using()(x, x)
        x.fill_(3)
        graph.replay()
        self.assertEqual(y.tolist(), [6] * 1000)


@needs_gpu
class Tuning(Case):
    def test_a_search_leaves_the_tensors_alone_and_its_winner_is_right(self):
        x, y, out = (torch.randn(1 << 20, device=DEVICE) for _ in range(3))
        before = out.clone()
        tuning = ADD.tune((x, y), {"out": out}, trials=8, seconds=600)
        self.assertEqual((len(tuning.trials), tuning.faults), (9, []))
        self.assertTrue(torch.equal(out, before))
        self.assertTrue(torch.equal(ADD.using(tuning.best.schedule)(x, y), x + y))

    def test_a_first_use_in_place_takes_effect_once(self):
        x, y = (torch.randn(1 << 20, device=DEVICE) for _ in range(2))
        expected = x + y
        ADD.using(tune_seconds=0.5)(x, y, out=x)
        self.assertTrue(torch.equal(x, expected))


class Gradients(Case):
    def test_none_is_lost_silently(self):
        x, plain = normal(4, requires_grad=True), normal(4)
        blind = tilec.torch_operator("test::blind", KERNELS.scale, KERNELS.blind)
        for words, call in [
            ("'y' requires a gradient", lambda: ADD(plain, x)),
            ("'x' requires a gradient", lambda: ADD(torch.nn.Parameter(plain), plain)),
            ("'z' requires a gradient", lambda: ADD(plain, plain, out=2 * x)),
            ("'y' requires a gradient", lambda: add(plain, x)),
            ("'x' requires a gradient", lambda: double(2 * x)),
            ("'y' requires a gradient", lambda: torch.compile(add, backend="aot_eager", fullgraph=True)(plain, x)),
            ("has no output grad_bias", lambda: scale(plain, x)),
            ("has no input grad_y", lambda: blind(x)),
            ("requires a gradient", lambda: torch.autograd.grad(scale(x).square().sum(), x, create_graph=True)),
            ("requires a gradient", lambda: torch.func.grad(lambda v: ADD(v, v).sum())(plain)),
            ("forward-mode", lambda: torch.func.jvp(lambda v: ADD(v, v), (plain,), (plain,))),
            ("forward-mode", lambda: torch.func.jvp(scale, (plain,), (plain,))),
        ]:
            with self.subTest(words), self.assertRaisesRegex(Exception, words):
                call()

    def test_none_is_wanted_without_grad_mode(self):
        x = torch.nn.Parameter(normal(4))
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                torch.testing.assert_close(ADD(x, x, out=normal(4)), add(x, x))

    def test_autograd_notices_a_write_to_a_saved_tensor(self):
        x, factor = normal(4, requires_grad=True), normal(4)
        y = x * factor
        KERNELS.double(factor)
        with self.assertRaisesRegex(RuntimeError, "modified by an inplace operation"):
            y.sum().backward()

    def test_the_backward_kernel_gives_them(self):
        a, b = (normal(*shape, dtype=torch.float64, requires_grad=True) for shape in [(3, 5), (5, 2)])
        self.assertTrue(torch.autograd.gradcheck(matmul, (a, b)))

    def test_scalars_and_parameters_reach_the_backward_kernel(self):
        x = normal(3, requires_grad=True)
        for rest, slope in [((), -2), ((normal(3),), -2), ((None, 0.5), -0.5)]:
            self.assertEqual(torch.autograd.grad(scale(x, *rest).sum(), x)[0].tolist(), [slope] * 3)

    def test_a_misnamed_argument_is_refused(self):
        with self.assertRaisesRegex(tilec.Error, "'grad_y' of 'scale_backward' must be one of: a, b, c, grad_c"):
            tilec.torch_operator("test::misnamed", LAYER.matmul, KERNELS.scale_backward)
        with self.assertRaisesRegex(tilec.Error, "no parameter or optional output 'NEGATED'"):
            tilec.torch_operator("test::misnamed", KERNELS.scale, NEGATED=True)


class Compiled(Case):
    def test_operators_pass_pytorchs_own_checks(self):
        torch.library.opcheck(matmul, (normal(3, 5, requires_grad=True), normal(5, 2)))
        torch.library.opcheck(double, (normal(3),))

    def test_one_graph_serves_every_size_forward_and_backward(self):
        counter = CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(lambda a, b: matmul(a, b).sin().sum(), backend=counter, fullgraph=True, dynamic=True)
        for m, k, n in (3, 5, 7), (9, 4, 6):
            inputs = normal(m, k, requires_grad=True), normal(k, n, requires_grad=True)
            expected = torch.autograd.grad(torch.matmul(*inputs).sin().sum(), inputs)
            torch.testing.assert_close(torch.autograd.grad(compiled(*inputs), inputs), expected)
        self.assertEqual(counter.frame_count, 1)

    @needs_gpu
    def test_inductor_calls_an_operator(self):
        a, b = normal(3, 5), normal(5, 2)
        torch.testing.assert_close(torch.compile(lambda a, b: matmul(a, b), fullgraph=True)(a, b), a @ b)

    def test_computed_shapes_are_traced(self):
        odd = tilec.torch_operator("test::odd", KERNELS.odd, z=True)
        compiled = torch.compile(
            lambda x, extra: [torch.ones(y.shape, dtype=y.dtype) for y in odd(x, extra)],
            backend="aot_eager",
            fullgraph=True,
            dynamic=True,
        )
        for n, d, extra in (5, 4, 2), (8, 4, 3), (5, 3, 2), (101, 4, 2), (7, 4, 2):
            y, z = compiled(normal(n, d), extra)
            self.assertEqual((y.shape, y.dtype), (((n + 1) // 2 + extra, min(n, 99), 2 * d), torch.int32))
            self.assertEqual(z.shape, (n % 3,))

    def test_a_write_in_place_keeps_its_order(self):
        def program(x):
            before = x + 1
            double(x)
            return before * x

        x = torch.full((4,), 3.0, device=DEVICE)
        self.assertEqual(torch.compile(program, backend="aot_eager", fullgraph=True)(x).tolist(), [24] * 4)
        self.assertEqual(x.tolist(), [6] * 4)


class Samples(Case):
    def test_the_decoder_layer_agrees_with_pytorch(self):
        runpy.run_path(SAMPLES / "llama" / "decoder_layer.py", run_name="__main__")

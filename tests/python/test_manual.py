"""Runs the manual's examples in Python, on small arrays."""

import contextlib
import importlib.util
import os
import re
import runpy
import tempfile
import unittest
from pathlib import Path

import numpy as np
import tilec

ROOT = Path(__file__).resolve().parents[2]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


class Manual(unittest.TestCase):
    def follow(self, page, number, **names):
        """Returns the example's variables. It sees samples/, and the files that its page names."""
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            stack.callback(os.chdir, os.getcwd())
            os.chdir(folder)
            Path("samples").symlink_to(ROOT / "samples")
            for source in examples(page, "tile"):
                with open(source.split()[1], "a") as file:
                    file.write(source)
            Path("example.py").write_text(examples(page)[number])
            return runpy.run_path("example.py", names)

    def test_every_example_is_here(self):
        counts = {page.name: len(examples(page)) for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
        self.assertEqual(
            {page: n for page, n in counts.items() if n}, {"tutorial.md": 1, "python.md": 2, "tuning.md": 1}
        )

    def test_the_tutorial(self):
        x, w, bias = normal(3, 5), normal(5, 4), normal(4)
        y = self.follow("docs/tutorial.md", 0, x=x, w=w, bias=bias)["y"]
        z = x @ w + bias
        np.testing.assert_allclose(y, z / (1 + np.exp(-1.702 * z)), atol=0.03)  # this is within 0.021 of gelu

    def test_calling_kernels(self):
        q = normal(1, 1, 3, 16)
        o = self.follow("docs/python.md", 0, q=q, k=q, v=np.ones_like(q))["o"]
        np.testing.assert_allclose(o, 1, rtol=1e-5)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_an_operator(self):
        import torch

        a, b = torch.ones(2, 3, requires_grad=True), torch.ones(3, 4)
        with torch.compiler.set_stance(force_backend="aot_eager"):  # Inductor would spend long on C++ for the sum
            self.follow("docs/python.md", 1, tilec=tilec, torch=torch, a=a, b=b)
        self.assertEqual(a.grad.tolist(), [[4] * 3] * 2)

    def test_tuning_gets_as_far_as_the_host_allows(self):
        q = normal(1, 1, 3, 16)
        kernels = tilec.load(ROOT / "samples" / "attention.tile")
        with self.assertRaisesRegex(tilec.Error, "tuning needs a GPU"):
            self.follow("docs/tuning.md", 0, kernels=kernels, q=q, k=q, v=q)

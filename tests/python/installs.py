"""Installs a wheel and a git URL of the last commit into new environments, and uses each from outside the checkout.

Each install builds tilec from source, so this is not among the tests that CI runs:  python tests/python/installs.py
"""

import shutil
import subprocess
import sys
import tempfile
import unittest
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
URL = f"git+{ROOT.as_uri()}"


class Installs(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="tilec install ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        venv.create(self.folder / "environment", with_pip=True)
        shutil.copytree(ROOT / "samples" / "python", self.folder, dirs_exist_ok=True)

    def run_installed(self, program, *arguments):
        command = [self.folder / "environment" / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=self.folder, text=True)

    def install_and_use(self, requirement):
        self.run_installed("pip", "install", requirement)
        self.assertRegex(self.run_installed("pip", "show", "tilec"), r"Requires: *\n")
        self.run_installed("pip", "install", "numpy", "mypy")
        self.assertEqual(self.run_installed("python", "-I", "with_numpy.py"), "[[5.0, 14.0], [14.0, 50.0]]\n")
        self.assertIn("__global__", self.run_installed("tilec", "emit", "layer.tile", "-k", "matmul"))
        self.run_installed("mypy", "--strict", "with_numpy.py")

    def test_a_wheel(self):
        subprocess.check_call([sys.executable, "-m", "pip", "wheel", "--wheel-dir", self.folder, URL])
        (wheel,) = self.folder.glob("tilec-*.whl")
        self.install_and_use(wheel)
        site = self.folder / "environment"
        files = [site / "bin" / "tilec", *site.glob("lib/*/site-packages/tilec/_tilec.*.so")]
        licensed = {path.parent.name for path in site.glob("lib/*/site-packages/tilec-*.dist-info/licenses/*/*")}
        self.assertLessEqual({"antlr-cpp-runtime", "libhiredis", "nanobind"}, licensed)
        sizes = {path.name: path.stat().st_size for path in (wheel, *files)}
        print(sizes)
        self.assertLess(max(sizes.values()), 10_000_000)

    def test_a_git_url(self):
        self.install_and_use(URL)


if __name__ == "__main__":
    unittest.main()

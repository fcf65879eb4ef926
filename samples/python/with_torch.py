"""Fits a matrix by gradient descent under torch.compile, on the GPU if there is one."""

from pathlib import Path

import tilec
import torch

kernels = tilec.load(Path(__file__).with_name("layer.tile"))
matmul = tilec.torch_operator("sample::matmul", kernels.matmul, kernels.matmul_backward)


def loss(x: torch.Tensor, weights: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (matmul(x, weights) - y).square().mean()


device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
x, wanted = torch.randn(128, 8, device=device), torch.randn(8, 4, device=device)
weights = torch.zeros_like(wanted, requires_grad=True)
optimizer = torch.optim.SGD([weights], lr=1)
compiled_loss = torch.compile(loss, fullgraph=True)
for _ in range(40):
    optimizer.zero_grad()
    compiled_loss(x, weights, x @ wanted).backward()
    optimizer.step()
torch.testing.assert_close(weights, wanted, atol=1e-3, rtol=0)
print(f"fitted on {device}")

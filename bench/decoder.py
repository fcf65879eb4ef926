"""The decoder layer of samples/llama, beside the same layer in PyTorch."""

import copy
import functools
import importlib
import sys
from dataclasses import replace
from typing import Any

import torch
from problem import BENCH, Group, Problem, Target, normal


@functools.cache
def sample() -> Any:
    sys.path.append(str(BENCH.parent / "samples" / "llama"))
    return importlib.import_module("decoder_layer")


def decoder_layer(batch: int, tokens: int, length: int) -> Problem:
    """Each sequence has so many new tokens, and that length with them. Operations are counted for the weights alone."""
    layer = sample().Layer(sample().Sizes(), batch, length)
    inputs = [normal(batch, tokens, len(layer.out)), torch.full((batch,), length, dtype=torch.int32)]
    weights = sum(w.numel() for w in (layer.qkv, layer.out, layer.gate, layer.up, layer.down))
    peers = {"torch": lambda x, lengths: layer.with_torch(x, length)}
    problem = Problem("", "", inputs, peers, 2 * batch * tokens * weights, fusable=True, program=layer.with_tilec)
    # On a copy, or the cache would already hold the keys that tilec must write.
    return replace(problem, reference=lambda x, lengths: copy.deepcopy(layer).with_torch(x, length))


GROUPS: list[Group] = [(decoder_layer, Target(1.1), [(1, 4096, 4096)]), (decoder_layer, Target(1.2), [(16, 1, 2048)])]

"""Kernels as PyTorch operators. PyTorch is imported only when one is made."""

from collections.abc import Callable
from typing import Any

from ._tilec import Argument, Error, Kernel

GRADIENT = "grad_"


def torch_operator(name: str, kernel: Kernel, backward: Kernel | None = None, **fixed: Any) -> Callable[..., Any]:
    """Registers the kernel as the operator "namespace::name", which torch.compile can trace, and returns it.

    The backward kernel's inputs are named after the kernel's arguments, or grad_Y for the gradient of its output Y.
    Its output grad_X is the gradient of the input X. Keywords set compile-time parameters of both kernels, or ask
    for an optional output with True.
    """
    known = [*kernel.parameters, *(each.name for each in kernel.arguments if each.is_output and each.is_optional)]
    if unknown := fixed.keys() - {*known, *(backward.parameters if backward else ())}:
        raise Error(f"'{kernel.name}' has no parameter or optional output '{min(unknown)}'")
    own = {key: value for key, value in fixed.items() if key in known}
    if backward is None:
        return define(name, kernel, own)
    check_backward(kernel, backward, own)
    operator = define(name, kernel, own)
    theirs = {key: value for key, value in fixed.items() if key in backward.parameters}
    theirs |= {each.name: True for each in backward.arguments if each.is_output}
    differentiate(name, kernel, own, backward, define(f"{name}_backward", backward, theirs))
    return operator


def input_names(kernel: Kernel) -> list[str]:
    return [each.name for each in kernel.arguments if not each.is_output]


def output_names(kernel: Kernel, fixed: dict[str, Any]) -> list[str]:
    return [each.name for each in kernel.arguments if each.is_output and (not each.is_optional or fixed.get(each.name))]


def schema(kernel: Kernel, fixed: dict[str, Any]) -> str:
    """Such as (Tensor x, Tensor? bias=None, Scalar? eps=None) -> (Tensor). None leaves a scalar at its default."""

    def spelled(argument: Argument) -> str:
        if not argument.is_tensor:
            return "Scalar?"
        return "Tensor" + f"({argument.name}_!)" * argument.is_inout + "?" * argument.is_optional

    types = [spelled(each) for each in kernel.arguments if not each.is_output]
    inputs = [
        f"{types[i]} {name}" + "=None" * all(later.endswith("?") for later in types[i:])
        for i, name in enumerate(input_names(kernel))
    ]
    return f"({', '.join(inputs)}) -> ({', '.join('Tensor' for _ in output_names(kernel, fixed))})"


def define(name: str, kernel: Kernel, fixed: dict[str, Any]) -> Callable[..., Any]:
    import torch

    def real(*inputs: Any) -> Any:
        return kernel(*inputs, **fixed)

    def fake(*inputs: Any) -> Any:
        tensors = {key: x for key, x in zip(input_names(kernel), inputs) if isinstance(x, torch.Tensor)}
        for key, tensor in tensors.items():
            if tensor.requires_grad and torch.is_grad_enabled():
                raise Error(f"'{key}' requires a gradient, but {name} has no backward kernel")
        first = next(iter(tensors.values()))
        shapes = kernel._output_shapes(first.device.index if first.is_cuda else None, *inputs, **fixed)
        outputs = tuple(first.new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in shapes)
        return outputs[0] if len(outputs) == 1 else outputs or None

    if not any(each.is_tensor and not each.is_output and not each.is_optional for each in kernel.arguments):
        raise Error(f"'{kernel.name}' needs an input tensor to be an operator, which has its device from one")
    torch.library.define(name, schema(kernel, fixed))
    torch.library.impl(name, "default", real)
    torch.library.register_fake(name, fake)
    namespace, _, short_name = name.partition("::")
    operator: Callable[..., Any] = getattr(getattr(torch.ops, namespace), short_name)
    return operator


def check_backward(kernel: Kernel, backward: Kernel, fixed: dict[str, Any]) -> None:
    if any(each.is_inout for each in (*kernel.arguments, *backward.arguments)):
        raise Error(f"'{kernel.name}' and '{backward.name}' must have no inout argument, to be differentiated")
    outputs = output_names(kernel, fixed)
    readable = [*input_names(kernel), *outputs, *(GRADIENT + name for name in outputs)]
    writable = [GRADIENT + each.name for each in kernel.arguments if each.is_tensor and not each.is_output]
    for each in backward.arguments:
        if each.name not in (allowed := writable if each.is_output else readable):
            raise Error(f"'{each.name}' of '{backward.name}' must be one of: {', '.join(allowed)}")


def differentiate(
    name: str, kernel: Kernel, fixed: dict[str, Any], backward: Kernel, backward_operator: Callable[..., Any]
) -> None:
    import torch

    inputs_named, outputs_named, read = input_names(kernel), output_names(kernel, fixed), input_names(backward)
    written = [each.name for each in backward.arguments if each.is_output]

    def several(results: Any) -> Any:
        return results if isinstance(results, tuple) else (results,)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        values = dict(zip(inputs_named, inputs)) | dict(zip(outputs_named, several(output)))
        for key, needed in zip(inputs_named, ctx.needs_input_grad):
            if needed and GRADIENT + key not in written:
                raise Error(f"'{key}' requires a gradient, but '{backward.name}' has no output {GRADIENT}{key}")
        for key in outputs_named:
            if GRADIENT + key not in read and values[key].is_floating_point():
                raise Error(
                    f"'{backward.name}' has no input {GRADIENT}{key}, so a gradient through '{key}' would be lost"
                )
        ctx.tensor_names = [key for key in read if isinstance(values.get(key), torch.Tensor)]
        ctx.others = {key: values.get(key) for key in read if key not in ctx.tensor_names}
        ctx.save_for_backward(*(values[key] for key in ctx.tensor_names))

    def gradients(ctx: Any, *incoming: Any) -> tuple[Any, ...]:
        values = ctx.others | dict(zip(ctx.tensor_names, ctx.saved_tensors))
        values |= {GRADIENT + key: gradient for key, gradient in zip(outputs_named, incoming)}
        results = dict(zip(written, several(backward_operator(*(values[key] for key in read)))))
        needs = zip(inputs_named, ctx.needs_input_grad)
        return tuple(results[GRADIENT + key] if needed else None for key, needed in needs)

    torch.library.register_autograd(name, gradients, setup_context=save)

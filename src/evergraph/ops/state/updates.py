"""The optimizers' update ops. Each pair, dense and sparse, is made from one pure rule.

A rule takes the values of the dense op's inputs in order, variables first, and returns a tuple of
the variables' new values. It is a formula, so the compiler can trace it into one kernel.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from evergraph.base import errors
from evergraph.graph import OpDef, Operation, Tensor, TensorShape, attr
from evergraph.ops.state.cell import Cell
from evergraph.ops.state.scatters import checked_rows, rounds_without_repeats
from evergraph.ops.values import Value as V

Rule = Callable[..., tuple[V, ...]]


class SparseRule(NamedTuple):
    """Without its input `indices`, a sparse op's inputs are those of `rule`."""

    rule: Rule
    grad: int
    indices: int


UPDATE_RULES: dict[str, Rule] = {}
SPARSE_RULES: dict[str, SparseRule] = {}


def rule_attributes(rule: Rule) -> dict[str, bool]:
    """The attributes that a rule takes by keyword, with their defaults."""
    return dict(rule.__kwdefaults__ or {})


def _update(
    name: str, variables: int, sparse: bool = True, **renamed: str
) -> Callable[[Rule], Rule]:
    """Defines Apply<name>, and SparseApply<name>, with the rule's parameters as their inputs."""

    def define(rule: Rule) -> Rule:
        names = inspect.getfullargspec(rule).args
        inputs = [f"{each}: &T" for each in names[:variables]]
        inputs += [f"{n}: {'int64' if n == 'global_step' else 'T'}" for n in names[variables:]]
        grad = names.index("grad")
        dense = list(inputs)
        dense[grad] = f"{renamed.get('grad', 'grad')}: T"
        UPDATE_RULES[f"Apply{name}"] = rule
        definition = _definition(f"Apply{name}", dense, rule)
        definition.shape(lambda *tensors: _dense_shape(tensors, variables, grad))
        definition.kernel(_dense_kernel(rule, variables, grad))
        if sparse:
            inputs.insert(grad + 1, "indices: Tindices")
            SPARSE_RULES[f"SparseApply{name}"] = SparseRule(rule, grad, grad + 1)
            definition = _definition(f"SparseApply{name}", inputs, rule, Tindices=attr.INDEX)
            definition.shape(lambda *tensors: _sparse_shape(tensors, variables, grad))
            definition.kernel(_sparse_kernel(rule, variables, grad))
        return rule

    return define


def _definition(op_type: str, inputs: list[str], rule: Rule, **attrs: Any) -> OpDef:
    flags = {"use_locking": False} | rule_attributes(rule)
    attrs |= {name: attr.BOOL(default) for name, default in flags.items()}
    definition = OpDef(
        f"{op_type}({', '.join(inputs)}) -> out: &T", trains=True, T=attr.NUMERIC, **attrs
    )
    definition.no_gradient()
    return definition


def _dense_shape(inputs: Sequence[Tensor], variables: int, grad: int) -> TensorShape:
    shape = TensorShape(None)
    for place, tensor in enumerate(inputs):
        if place < variables or place == grad:
            shape = shape.merge_with(tensor.shape)
        elif tensor.shape.rank:
            raise ValueError(f"Shape must be rank 0 but is rank {tensor.shape.rank}")
    return shape


def _sparse_shape(inputs: Sequence[Tensor], variables: int, grad: int) -> TensorShape:
    shape = inputs[0].shape
    rows = inputs[grad + 1].shape.with_rank(1).concatenate(shape[1:])
    rows.assert_is_compatible_with(inputs[grad].shape)
    return shape


def _values(inputs: Sequence[Any], variables: int, grad: int, rows: int | None) -> Iterator[V]:
    """The value of each input, checked. `rows` is the length of a sparse gradient."""
    shape = inputs[0].current().shape
    for place, each in enumerate(inputs):
        value = each.current() if place < variables else each
        wanted = shape if place < variables or place == grad else ()
        if place == grad and rows is not None:
            wanted = (rows, *shape[1:])
        if value.shape != wanted:
            what = "a slot" if place < variables else "grad" if place == grad else "a setting"
            raise errors.InvalidArgumentError.of(
                f"var and {what} do not have the same shape: updating {inputs[0].name} needs "
                f"{list(wanted)} for input {place}, not {list(value.shape)}"
            )
        yield value


def _dense_kernel(rule: Rule, variables: int, grad: int) -> Callable[..., None]:
    flags = rule_attributes(rule)

    def kernel(*inputs: Any, op: Operation) -> None:
        values = _values(inputs, variables, grad, None)
        for cell, new in zip(inputs, rule(*values, **{name: op.attrs[name] for name in flags})):
            cell.assign(new)

    return kernel


def _sparse_kernel(rule: Rule, variables: int, grad: int) -> Callable[..., None]:
    flags = rule_attributes(rule)

    def kernel(*inputs: Any, op: Operation) -> None:
        cells: Sequence[Cell] = inputs[:variables]
        rows = checked_rows(inputs[grad + 1], cells[0])
        values = list(_values(inputs[: grad + 1] + inputs[grad + 2 :], variables, grad, len(rows)))
        gradient, source = values[grad], op.inputs[grad + 1]
        is_distinct = source.op.type == "Unique" and source.value_index == 0
        for picked in [slice(None)] if is_distinct else rounds_without_repeats(rows):
            values[:variables] = [cell.current().index_select(0, rows[picked]) for cell in cells]
            values[grad] = gradient[picked]
            for cell, new in zip(cells, rule(*values, **{name: op.attrs[name] for name in flags})):
                cell.writable().index_copy_(0, rows[picked], new)

    return kernel


def _shrunk(value: V, by: V) -> V:
    """Moved toward zero, and no further."""
    distance = torch.abs(value) - by
    return torch.sign(value) * torch.maximum(distance, torch.zeros_like(distance))


@_update("GradientDescent", 1, sparse=False, grad="delta")
def _(var: V, alpha: V, grad: V) -> tuple[V, ...]:
    return (var - grad * alpha,)


@_update("ProximalGradientDescent", 1, grad="delta")
def _proximal(var: V, alpha: V, l1: V, l2: V, grad: V) -> tuple[V, ...]:
    return (_shrunk(var - grad * alpha, alpha * l1) / (1 + l2 * alpha),)


@_update("Momentum", 2)
def _(
    var: V, accum: V, lr: V, grad: V, momentum: V, *, use_nesterov: bool = False
) -> tuple[V, ...]:
    accum = accum * momentum + grad
    return var - (grad * lr + accum * momentum * lr if use_nesterov else accum * lr), accum


@_update("Adagrad", 2)
def _(var: V, accum: V, lr: V, grad: V, *, update_slots: bool = True) -> tuple[V, ...]:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / torch.sqrt(accum), accum


@_update("AdagradV2", 2)
def _(var: V, accum: V, lr: V, epsilon: V, grad: V, *, update_slots: bool = True) -> tuple[V, ...]:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (torch.sqrt(accum) + epsilon), accum


@_update("ProximalAdagrad", 2)
def _(var: V, accum: V, lr: V, l1: V, l2: V, grad: V) -> tuple[V, ...]:
    accum = accum + grad * grad
    return *_proximal(var, lr / torch.sqrt(accum), l1, l2, grad), accum


@_update("AdagradDA", 3)
def _(
    var: V,
    gradient_accumulator: V,
    gradient_squared_accumulator: V,
    grad: V,
    lr: V,
    l1: V,
    l2: V,
    global_step: V,
) -> tuple[V, ...]:
    total, squares = gradient_accumulator + grad, gradient_squared_accumulator + grad * grad
    steps = global_step.to(var.dtype)
    return (
        -lr * _shrunk(total, steps * l1) / (l2 * steps * lr + torch.sqrt(squares)),
        total,
        squares,
    )


@_update("Adadelta", 3)
def _(var: V, accum: V, accum_update: V, lr: V, rho: V, epsilon: V, grad: V) -> tuple[V, ...]:
    accum = accum * rho + grad * grad * (1 - rho)
    step = torch.sqrt(accum_update + epsilon) / torch.sqrt(accum + epsilon) * grad
    return var - step * lr, accum, accum_update * rho + step * step * (1 - rho)


@_update("RMSProp", 3)
def _(var: V, ms: V, mom: V, lr: V, rho: V, momentum: V, epsilon: V, grad: V) -> tuple[V, ...]:
    ms = ms + (grad * grad - ms) * (1 - rho)
    mom = mom * momentum + grad * lr / torch.sqrt(ms + epsilon)
    return var - mom, ms, mom


@_update("CenteredRMSProp", 4)
def _(
    var: V, mg: V, ms: V, mom: V, lr: V, rho: V, momentum: V, epsilon: V, grad: V
) -> tuple[V, ...]:
    ms = ms + (grad * grad - ms) * (1 - rho)
    mg = mg + (grad - mg) * (1 - rho)
    mom = mom * momentum + grad * lr / torch.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


@_update("Adam", 3, sparse=False)
def _(
    var: V,
    m: V,
    v: V,
    beta1_power: V,
    beta2_power: V,
    lr: V,
    beta1: V,
    beta2: V,
    epsilon: V,
    grad: V,
    *,
    use_nesterov: bool = False,
) -> tuple[V, ...]:
    rate = lr * torch.sqrt(1 - beta2_power) / (1 - beta1_power)
    m = m + (grad - m) * (1 - beta1)
    v = v + (grad * grad - v) * (1 - beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    return var - direction * rate / (torch.sqrt(v) + epsilon), m, v


@_update("AdaMax", 3, sparse=False)
def _(
    var: V, m: V, v: V, beta1_power: V, lr: V, beta1: V, beta2: V, epsilon: V, grad: V
) -> tuple[V, ...]:
    m = m + (grad - m) * (1 - beta1)
    v = torch.maximum(beta2 * v, torch.abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


def _ftrl(
    var: V, accum: V, linear: V, grad: V, pull: V, lr: V, l1: V, l2: V, lr_power: V
) -> tuple[V, ...]:
    before, accum = torch.pow(accum, -lr_power), accum + grad * grad
    after = torch.pow(accum, -lr_power)
    linear = linear + pull - (after - before) / lr * var
    best = (l1 * torch.sign(linear) - linear) / (after / lr + 2 * l2)
    return torch.where(torch.abs(linear) > l1, best, torch.zeros_like(best)), accum, linear


@_update("Ftrl", 3)
def _(var: V, accum: V, linear: V, grad: V, lr: V, l1: V, l2: V, lr_power: V) -> tuple[V, ...]:
    return _ftrl(var, accum, linear, grad, grad, lr, l1, l2, lr_power)


@_update("FtrlV2", 3)
def _(
    var: V, accum: V, linear: V, grad: V, lr: V, l1: V, l2: V, l2_shrinkage: V, lr_power: V
) -> tuple[V, ...]:
    return _ftrl(var, accum, linear, grad, grad + 2 * l2_shrinkage * var, lr, l1, l2, lr_power)


@_update("AddSign", 2, sparse=False)
def _(var: V, m: V, lr: V, alpha: V, sign_decay: V, beta: V, grad: V) -> tuple[V, ...]:
    m = m * beta + grad * (1 - beta)
    return var - lr * (alpha + sign_decay * torch.sign(grad) * torch.sign(m)) * grad, m


@_update("PowerSign", 2, sparse=False)
def _(var: V, m: V, lr: V, logbase: V, sign_decay: V, beta: V, grad: V) -> tuple[V, ...]:
    m = m * beta + grad * (1 - beta)
    return var - lr * torch.exp(logbase * sign_decay * torch.sign(grad) * torch.sign(m)) * grad, m

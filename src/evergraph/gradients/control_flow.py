"""The gradient of an If is an If, and that of a While is a While that undoes each iteration."""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.gradients.backprop import Gradient, backpropagate, is_differentiable
from evergraph.gradients.saved_values import BodyGradient, BranchGradient, trip_count
from evergraph.graph import Block, IndexedSlices, Operation, Tensor, TensorShape, convert_to_tensor
from evergraph.graph.blocks import encloses
from evergraph.graph.registry import GRADIENTS
from evergraph.ops.control import lists
from evergraph.ops.control.structure import IF, WHILE, add_parameter, inside, make_if, make_while


def _wanted(op: Operation, places: range) -> list[int]:
    skipped = set(op.skip_input_indices)
    return [i for i in places if i not in skipped and is_differentiable(op.inputs[i])]


def _zeros_for(tensor: Tensor) -> Tensor:
    """Needs only the tensor's shape, so that a loop does not have to keep its value."""
    if tensor.dtype is dtypes.variant:
        return ops.zeros_like(tensor)
    zeros = ops.zeros(ops.shape(tensor), tensor.dtype.base_dtype)
    zeros.set_shape(tensor.shape)
    return zeros


def _row_shape(tensor: Tensor, count: int) -> Tensor:
    """The tensor's shape with `count` for its first size."""
    rows = tensor.shape[1:]
    if rows.is_fully_defined():
        return ops.constant([count, *rows.as_list()])
    return ops.concat([[count], ops.shape(tensor)[1:]], 0)


def _sparse_parts(grad: IndexedSlices | None, x: Tensor, index_type: Any) -> list[Tensor]:
    if grad is None:
        return [ops.zeros(_row_shape(x, 0), x.dtype.base_dtype), ops.zeros([0], index_type)]
    return [grad.values, ops.cast(grad.indices, index_type)]


def _slices(values: Tensor, indices: Tensor, x: Tensor) -> IndexedSlices:
    values.set_shape([None] + x.shape[1:])
    return IndexedSlices(values, indices, ops.shape(x))


def _own_copy(grad: Gradient, result: Tensor) -> Gradient:
    """A gradient takes on its tensor's static shape, and the other branch's may differ."""
    return ops.identity(grad) if isinstance(grad, Tensor) and grad.shape != result.shape else grad


@IF.gradient
def _(op: Operation, *grads: Gradient) -> list[Gradient]:
    graph, inputs = op.graph, list(op.inputs)
    places = _wanted(op, range(1, len(inputs)))
    blocks = [BranchGradient(graph.state.block, forward) for forward in op.blocks]
    found = []
    for block in blocks:
        with inside(graph, block):
            results = block.forward.results[: len(grads)]
            starts = list(map(_own_copy, grads, results))
            found.append(backpropagate(results, starts, [inputs[i] for i in places], inputs))
    is_sparse: dict[int, bool] = {}
    for place, pair in zip(places, zip(*found)):
        given = [grad for grad in pair if grad is not None]
        if not given:
            continue
        is_sparse[place] = all(isinstance(grad, IndexedSlices) for grad in given)
        for block, grad in zip(blocks, pair):
            with inside(graph, block):
                if is_sparse[place]:
                    widest = max((each.indices.dtype for each in given), key=lambda t: t.size)
                    block.results += _sparse_parts(grad, inputs[place], widest)
                else:
                    dense = _zeros_for(inputs[place]) if grad is None else convert_to_tensor(grad)
                    block.results.append(dense)
    input_grads: list[Gradient] = [None] * len(inputs)
    if is_sparse:
        outputs = map(ops.identity, make_if(inputs[0], *blocks).outputs)
        for place, sparse in is_sparse.items():
            first = next(outputs)
            input_grads[place] = _slices(first, next(outputs), inputs[place]) if sparse else first
    return input_grads


def _passes_gradients(op: Operation) -> bool:
    if "_gradient_function" in op.attrs:
        return True
    return GRADIENTS.get(op.attrs.get("_gradient_op_type", op.definition.type), True) is not None


def _sources(body: Block, leaves: Sequence[Tensor], past_stops: bool) -> list[int]:
    """For each result, a bit mask of the leaves that a gradient can reach from it."""
    leaf_masks = {leaf: 1 << index for index, leaf in enumerate(leaves)}
    op_masks: dict[Operation, int] = {}

    def followed(tensors: Sequence[Tensor]) -> list[Operation]:
        inner = (t for t in tensors if t not in leaf_masks and is_differentiable(t))
        return [t.op for t in inner if encloses(body, t.op.block) and t.op not in op_masks]

    def mask_of(tensor: Tensor) -> int:
        mask = leaf_masks.get(tensor) or op_masks.get(tensor.op, 0)
        return mask if is_differentiable(tensor) else 0

    pending = followed(body.results)
    while pending:
        op = pending[-1]
        inputs = op.inputs if past_stops or _passes_gradients(op) else []
        if missing := followed(inputs):
            pending += missing
            continue
        op_masks[pending.pop()] = _union(map(mask_of, inputs))
    return [mask_of(result) for result in body.results]


def _union(masks: Any) -> int:
    union = 0
    for mask in masks:
        union |= mask
    return union


def _on_path(op: Operation, outputs: list[int], past_stops: bool = False) -> list[int]:
    """The inputs that lie between what is wanted and one of those outputs."""
    body = op.blocks[1]
    sources = _sources(body, body.parameters + op.inputs[len(op.outputs) :], past_stops)
    reached = _union(1 << index for index in outputs)
    affected = _union(1 << index for index in _wanted(op, range(len(op.inputs))))
    while True:
        before = reached, affected
        reached |= _union(mask for index, mask in enumerate(sources) if reached >> index & 1)
        affected |= _union(1 << index for index, mask in enumerate(sources) if mask & affected)
        if (reached, affected) == before:
            return [index for index in range(len(op.inputs)) if (reached & affected) >> index & 1]


class _BackwardLoop:
    """A While under construction, whose variables are added one at a time."""

    def __init__(self, forward: Operation) -> None:
        self.graph, self.outside = forward.graph, forward.graph.state.block
        self.test = Block(self.outside, is_loop=True)
        self.body = BodyGradient(self.outside, forward.blocks[1])
        self.initial: list[Tensor] = []
        left = self.add_variable(trip_count(forward), TensorShape([]))
        with inside(self.graph, self.test):
            self.test.results = [self.test.parameters[0] > 0]
        with inside(self.graph, self.body):
            self.body.turn = left - 1
        self.body.results.append(self.body.turn)

    def add_variable(self, initial: Tensor, shape: TensorShape) -> Tensor:
        self.initial.append(initial)
        add_parameter(self.graph, self.test, initial.dtype, shape)
        return add_parameter(self.graph, self.body, initial.dtype, shape)

    def accumulate(self, initial: Tensor, step: Callable[[Tensor], Tensor]) -> int:
        """Adds a variable that `step` updates, and gives the place of its output."""
        so_far = self.add_variable(initial, initial.shape)
        with inside(self.graph, self.body):
            self.body.results.append(step(so_far))
        return len(self.initial) - 1

    def total(self, x: Tensor, grad: Gradient) -> Callable[[list[Tensor]], Gradient]:
        """Sums a captured tensor's gradient over the iterations; the result picks the sum out."""
        if not isinstance(grad, IndexedSlices):
            place = self.accumulate(_zeros_for(x), lambda so_far: ops.add_n([so_far, grad]))
            return lambda outputs: outputs[place]
        rows, indices = self._collect(grad.values), self._collect(grad.indices)

        def joined(outputs: list[Tensor]) -> IndexedSlices:
            values = lists.CONCAT(outputs[rows], _row_shape(x, -1), [], element_dtype=grad.dtype)
            places = lists.CONCAT(outputs[indices], [-1], [], element_dtype=grad.indices.dtype)
            return _slices(values[0], places[0], x)

        return joined

    def _collect(self, tensor: Tensor) -> int:
        empty = lists.empty_list(tensor.dtype.base_dtype)
        return self.accumulate(empty, lambda so_far: lists.PUSH_BACK(so_far, tensor))


@WHILE.gradient
def _(op: Operation, *grads: Gradient) -> list[Gradient]:
    inputs, body = list(op.inputs), op.blocks[1]
    input_grads: list[Gradient] = [None] * len(inputs)
    if not op.attrs["back_prop"]:
        return input_grads
    given = [index for index, grad in enumerate(grads) if grad is not None]
    places = _on_path(op, given)
    # A loop variable that matters only through a stop_gradient passes on zeros, not None.
    leading = _on_path(op, [*given, *op.leading_output_indices], past_stops=True)
    carriers = [place for place in leading if place < len(grads) and place not in places]
    for place in _on_path(op, carriers) if carriers else ():
        if place not in places and place not in op.skip_input_indices:
            input_grads[place] = _zeros_for(inputs[place])
    if not places:
        return input_grads
    count = len(grads)
    leaves = body.parameters + inputs[count:]
    carried = [place for place in places if place < count]
    backward = _BackwardLoop(op)
    incoming = [
        backward.add_variable(
            _zeros_for(op.outputs[i]) if grads[i] is None else convert_to_tensor(grads[i]),
            leaves[i].shape,
        )
        for i in carried
    ]
    with inside(op.graph, backward.body):
        results = [body.results[i] for i in carried]
        found = backpropagate(results, incoming, [leaves[i] for i in places], leaves)
        for place, grad in zip(carried, found):
            dense = _zeros_for(leaves[place]) if grad is None else convert_to_tensor(grad)
            backward.body.results.append(dense)
    totals = {
        place: backward.total(leaves[place], grad)
        for place, grad in zip(places, found)
        if place >= count and grad is not None
    }
    loop = make_while(
        backward.initial,
        backward.test,
        backward.body,
        parallel_iterations=op.attrs["parallel_iterations"],
    )
    outputs = [ops.identity(output) for output in loop.outputs]
    for place, output in zip(carried, outputs[1:]):
        input_grads[place] = output
    for place, pick in totals.items():
        input_grads[place] = pick(outputs)
    return input_grads

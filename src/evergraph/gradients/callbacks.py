"""The gradient of tf.py_function: the function runs again, and its ops are differentiated."""

from typing import Any

from evergraph import ops
from evergraph.gradients.backprop import gradients
from evergraph.graph import Operation, convert_to_tensor
from evergraph.ops.arrays.callbacks import EAGER_PY_FUNC, function_of


@EAGER_PY_FUNC.gradient
def _(op: Operation, *grads: Any) -> list[Any]:
    function, count = function_of(op), len(op.inputs)
    wanted = [place for place, x in enumerate(op.inputs) if x.dtype.kind in "fc"]
    given = [place for place, grad in enumerate(grads) if grad is not None]

    def backward(*tensors: Any) -> list[Any]:
        results = function(*tensors[:count])
        results = results if isinstance(results, list | tuple) else [results]
        ys = [convert_to_tensor(results[place], op.outputs[place].dtype) for place in given]
        xs = [tensors[place] for place in wanted]
        return gradients(ys, xs, list(tensors[count:]), unconnected_gradients="zero")

    inputs = [*op.inputs, *(grads[place] for place in given)]
    found = ops.py_function(backward, inputs, [op.inputs[place].dtype for place in wanted])
    return [found[wanted.index(place)] if place in wanted else None for place in range(count)]

"""Keras models, as callables that own variables: subclassed, functional and Sequential."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.base.messages import did_you_mean
from evergraph.graph import Operation, Tensor, TensorShape, get_default_graph
from evergraph.nn.keras import state
from evergraph.nn.layers.keras_layer import Call, KerasLayer, held_in, map_leaves


class InputLayer(KerasLayer):
    def __init__(
        self, input_shape: Any = None, batch_size: Any = None, dtype: Any = None,
        input_tensor: Any = None, sparse: bool = False, name: Any = None,
        batch_input_shape: Any = None,
    ) -> None:  # fmt: skip
        if input_shape is not None:
            batch_input_shape = [batch_size, *TensorShape(input_shape).as_list()]
        dtype = dtype or (state.floatx() if input_tensor is None else input_tensor.dtype)
        name = name or f"input_{state.get_uid('input')}"
        super().__init__(name=name, dtype=dtype, batch_input_shape=batch_input_shape)
        if input_tensor is None:
            holder = ops.sparse_placeholder if sparse else ops.placeholder
            input_tensor = holder(dtype, batch_input_shape, name)
        self._calls.append(Call(self, input_tensor, (), {}, input_tensor))
        vars(input_tensor)["_keras_call"] = self._calls[0]
        self.built = True


def Input(
    shape: Any = None, batch_size: Any = None, name: Any = None, dtype: Any = None,
    sparse: bool = False, tensor: Any = None, batch_shape: Any = None,
) -> Tensor:  # fmt: skip
    if shape is None and tensor is None and batch_shape is None:
        raise ValueError("Please provide to Input either a `shape` or a `tensor` argument.")
    return InputLayer(shape, batch_size, dtype, tensor, sparse, name, batch_shape).output


def _tensors(structure: Any) -> list[Tensor]:
    return [each for each in nest.flatten(structure) if isinstance(each, Tensor)]


def _steps_between(inputs: list[Tensor], outputs: list[Tensor]) -> list[Call | Operation]:
    """The layer calls and bare ops that lead from the inputs to the outputs, in order."""

    def maker(tensor: Tensor) -> Call | Operation:
        return vars(tensor).get("_keras_call", tensor.op)

    def needs(step: Call | Operation) -> list[Tensor]:
        if isinstance(step, Operation):
            return list(step.inputs)
        if isinstance(step.layer, InputLayer):
            raise ValueError(
                f"Graph disconnected: cannot obtain value for tensor {step.outputs}. "
                "Add it to the model's inputs."
            )
        return _tensors([step.inputs, list(step.args), step.kwargs])

    varying, done, steps = set(inputs), set(), []
    pending = [maker(each) for each in reversed(outputs) if each not in varying]
    while pending:
        step = pending[-1]
        waiting = [maker(x) for x in needs(step) if x not in varying and maker(x) not in done]
        if waiting:
            pending += reversed(waiting)
        elif pending.pop() not in done:
            done.add(step)
            if isinstance(step, Call) or not varying.isdisjoint(needs(step)):
                varying.update(
                    _tensors(list(step.outputs) if isinstance(step, Operation) else step.outputs)
                )
                steps.append(step)
    return steps


class Model(KerasLayer):
    """A layer of layers. Train it with an optimizer and a Session: there is no `fit`."""

    _building = False

    def __init__(
        self, inputs: Any = None, outputs: Any = None, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.inputs: Any = None
        self.outputs: Any = None
        if inputs is not None:
            self._connect(inputs, outputs)

    def _connect(self, inputs: Any, outputs: Any) -> None:
        inputs, outputs = (
            x[0] if isinstance(x, list) and len(x) == 1 else x for x in (inputs, outputs)
        )
        self.inputs, self.outputs = nest.flatten(inputs), nest.flatten(outputs)
        self._steps = _steps_between(self.inputs, self.outputs)
        sources = [vars(each).get("_keras_call") for each in self.inputs]
        used = [each.layer for each in sources if each and isinstance(each.layer, InputLayer)]
        self._layers = list(dict.fromkeys(used + _by_depth(self._steps)))
        self._calls[:1] = [Call(self, inputs, (), {}, outputs)]
        self.built = True

    @property
    def layers(self) -> list[KerasLayer]:
        return list(dict.fromkeys(each for each in self._members() if isinstance(each, KerasLayer)))

    @property
    def trainable_weights(self) -> list[Any]:
        found = [each for layer in self.layers for each in layer.trainable_weights]
        return list(dict.fromkeys(found + self._own_weights()[0])) if self.trainable else []

    @property
    def weights(self) -> list[Any]:
        """Layer by layer, then the model's own. A list attribute counts as one layer."""
        found: list[Any] = []
        for name, value in vars(self).items():
            held = [each for each in held_in(value) if isinstance(each, KerasLayer)]
            if name != "_layers" and len(held) > 1:
                found += [each for layer in held for each in layer.trainable_weights]
            found += [each for layer in held for each in layer.weights]
        return list(dict.fromkeys(found + [v for group in self._own_weights() for v in group]))

    def get_layer(self, name: Any = None, index: Any = None) -> KerasLayer:
        if index is not None:
            return self.layers[index]
        named = {layer.name: layer for layer in self.layers}
        if name not in named:
            raise ValueError(f"No such layer: {name}.{did_you_mean(str(name), named)}")
        return named[name]

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        if self.inputs is None:
            raise NotImplementedError(
                "When subclassing the `Model` class, you should implement a `call` method."
            )
        given = nest.flatten(inputs)
        if len(given) != len(self.inputs):
            raise ValueError(f"{self.name} expects {len(self.inputs)} inputs, not {len(given)}.")
        values = dict(zip(self.inputs, given))

        def current(structure: Any) -> Any:
            return map_leaves(lambda x: values.get(x, x) if isinstance(x, Tensor) else x, structure)

        for step in self._steps:
            if isinstance(step, Call):
                made = step.layer(current(step.inputs), *current(step.args), **current(step.kwargs))
                values.update(zip(nest.flatten(step.outputs), nest.flatten(made)))
            else:
                values.update(zip(step.outputs, _repeated(step, current(list(step.inputs)))))
        return current(self.output)

    def build(self, input_shape: Any) -> None:
        """Called by a program, this makes the variables by running the model on placeholders."""
        if not self.built and not self._building:
            many = isinstance(input_shape, list) and not isinstance(input_shape[-1], int)
            holders = [
                ops.placeholder(state.floatx(), x) for x in (input_shape if many else [input_shape])
            ]
            self.built = True
            self.call(holders if many else holders[0])
        self.built = True

    def _build_once(self, inputs: Any) -> None:
        self._building = True
        try:
            super()._build_once(inputs)
        finally:
            self._building = False

    def compute_output_shape(self, input_shape: Any) -> Any:
        holder = ops.placeholder(
            self.inputs[0].dtype if self.inputs else state.floatx(), input_shape
        )
        return map_leaves(lambda y: y.shape, self(holder))

    def predict(self, x: Any, batch_size: Any = None, verbose: int = 0) -> Any:
        arrays = [
            np.asarray(each) for each in (x if isinstance(x, list) and self._takes_many() else [x])
        ]
        if self.inputs is None:
            kinds = [
                state.floatx() if a.dtype.kind == "f" else dtypes.as_dtype(a.dtype) for a in arrays
            ]
            self.inputs = [ops.placeholder(k, [None, *a.shape[1:]]) for k, a in zip(kinds, arrays)]
            self.outputs = nest.flatten(self(self.inputs if len(arrays) > 1 else self.inputs[0]))
        session, size = state.get_session(self.inputs), batch_size or 32
        batches = [
            session.run(
                self.outputs, {x: a[start : start + size] for x, a in zip(self.inputs, arrays)}
            )
            for start in range(0, max(len(arrays[0]), 1), size)
        ]
        joined = [np.concatenate(each) for each in zip(*batches)]
        return joined if len(joined) > 1 else joined[0]

    def _takes_many(self) -> bool:
        return self.inputs is None or len(self.inputs) > 1

    def predict_on_batch(self, x: Any) -> Any:
        return self.predict(x, batch_size=2**31)

    def reset_states(self) -> None:
        for layer in self.layers:
            if hasattr(layer, "reset_states") and (layer.stateful or isinstance(layer, Model)):
                layer.reset_states()

    def summary(
        self, line_length: Any = None, print_fn: Callable[[str], Any] | None = None
    ) -> None:
        total, write, width = self.count_params(), print_fn or print, line_length or 65
        trained = sum(each.shape.num_elements() for each in self.trainable_weights)

        def row(*cells: Any) -> None:
            widths = int(width * 0.45), int(width * 0.4), int(width * 0.15)
            write("".join(str(cell)[: n - 1].ljust(n) for cell, n in zip(cells, widths)))

        write(f'Model: "{self.name}"')
        write("_" * width)
        row("Layer (type)", "Output Shape", "Param #")
        write("=" * width)
        for layer in self.layers:
            shape = layer.get_output_shape_at(0) if layer._calls else "?"
            row(
                f"{layer.name} ({type(layer).__name__})",
                shape,
                layer.built and layer.count_params(),
            )
        write("=" * width)
        write(f"Total params: {total:,}")
        write(f"Trainable params: {trained:,}")
        write(f"Non-trainable params: {total - trained:,}")


def _by_depth(steps: list[Call | Operation]) -> list[KerasLayer]:
    """The layers, farthest from the outputs first. This is the order of Keras's weight lists."""
    depths: dict[Tensor, int] = {}
    found: dict[KerasLayer, int] = {}
    for step in reversed(steps):
        made = _tensors(step.outputs if isinstance(step, Call) else list(step.outputs))
        depth = max(depths.get(each, 0) for each in made)
        if isinstance(step, Call):
            depth = found[step.layer] = max(depth, found.get(step.layer, 0))
        for x in _tensors(step.inputs if isinstance(step, Call) else list(step.inputs)):
            depths[x] = max(depths.get(x, 0), depth + 1)
    layers = [step.layer for step in steps if isinstance(step, Call)]
    return sorted(layers, key=lambda layer: -found[layer])


def _repeated(op: Operation, inputs: list[Tensor]) -> Any:
    if op.blocks:
        raise ValueError(
            f"{op.name} is control flow between Keras layers. Wrap it in a Lambda layer, so that "
            "the model can be called again."
        )
    graph = get_default_graph()
    with graph.name_scope(op.name.rpartition("/")[2]) as scope:
        attrs = {key: value for key, value in op.attrs.items() if key != "_class"}
        return graph.add_op(op.definition, inputs, attrs, scope).outputs


class Sequential(Model):
    """Built as layers are added if the first gives `input_shape`, and else at the first call."""

    def __init__(self, layers: Any = None, name: Any = None) -> None:
        super().__init__(name=name)
        self._layers: list[KerasLayer] = []
        for layer in layers or ():
            self.add(layer)

    def add(self, layer: Any) -> None:
        if isinstance(layer, Tensor) and hasattr(layer, "_keras_call"):
            layer = vars(layer)["_keras_call"].layer
        if not isinstance(layer, KerasLayer):
            raise TypeError(f"The added layer must be an instance of class Layer. Found: {layer}")
        if not self._layers and self.inputs is None:
            if isinstance(layer, InputLayer):
                return self._reach(layer.output, layer.output)
            shape, dtype = layer._batch_input_shape, layer.dtype
            if isinstance(layer, Model) and layer.inputs:
                shape, dtype = layer.inputs[0].shape, layer.inputs[0].dtype
            if shape is not None:
                x = Input(batch_shape=shape, dtype=dtype, name=f"{layer.name}_input")
                self._reach(x, x)
        self._layers.append(layer)
        if self.inputs is not None:
            self._reach(self.inputs[0], layer(self.outputs[0]))

    def _reach(self, x: Tensor, y: Tensor) -> None:
        self.inputs, self.outputs, self.built = [x], [y], True
        self._calls[:1] = [Call(self, x, (), {}, y)]

    def pop(self) -> None:
        if not self._layers:
            raise TypeError("There are no layers in the model.")
        self._layers.pop()
        if self.inputs is not None:
            self._reach(self.inputs[0], vars(self.outputs[0])["_keras_call"].inputs)

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        for layer in self._layers:
            inputs = layer(inputs)
        return inputs

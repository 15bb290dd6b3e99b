"""What an exported model takes and gives."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes, logging
from evergraph.graph import SparseTensor, Tensor, is_tensor
from evergraph.saving.saved_model import signatures
from evergraph.saving.saved_model.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY as DEFAULT_KEY


def _named(tensors: Any, default_key: str, what: str) -> dict[str, Any]:
    if tensors is None:
        raise ValueError(f"{what}s must be defined.")
    tensors = tensors if isinstance(tensors, dict) else {default_key: tensors}
    for key, tensor in tensors.items():
        if not isinstance(key, str | int):
            raise ValueError(f"{what} keys must be strings: {key}.")
        if not is_tensor(tensor) and not isinstance(tensor, SparseTensor):
            raise ValueError(f"{what} {key} must be a Tensor or SparseTensor, not {tensor!r}.")
    return tensors


def _examples(receiver_tensors: dict[str, Any], kind: str) -> Tensor:
    tensors = list(receiver_tensors.values())
    if len(tensors) != 1 or tensors[0].dtype.base_dtype is not dtypes.string:
        raise ValueError(f"{kind} input must be a single string Tensor; got {receiver_tensors}")
    return tensors[0]


class ExportOutput(abc.ABC):
    @abc.abstractmethod
    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        """Raises ValueError if this kind of output cannot be served from those inputs."""


class PredictOutput(ExportOutput):
    def __init__(self, outputs: Any) -> None:
        self.outputs = _named(outputs, "output", "Prediction output")

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        return signatures.predict_signature_def(receiver_tensors, self.outputs)


class RegressionOutput(ExportOutput):
    def __init__(self, value: Tensor) -> None:
        if not (isinstance(value, Tensor) and value.dtype.is_floating):
            raise ValueError(f"Regression output value must be a float32 Tensor; got {value}")
        self.value = value

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        examples = _examples(receiver_tensors, "Regression")
        return signatures.regression_signature_def(examples, self.value)


class ClassificationOutput(ExportOutput):
    def __init__(self, scores: Tensor | None = None, classes: Tensor | None = None) -> None:
        if scores is not None and not (isinstance(scores, Tensor) and scores.dtype.is_floating):
            raise ValueError(f"Classification scores must be a float32 Tensor; got {scores}")
        if classes is not None and getattr(classes, "dtype", None) != dtypes.string:
            raise ValueError(f"Classification classes must be a string Tensor; got {classes}")
        if scores is None and classes is None:
            raise ValueError("At least one of scores and classes must be set.")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        examples = _examples(receiver_tensors, "Classification")
        return signatures.classification_signature_def(examples, self.classes, self.scores)


def export_outputs_for(given: Any, predictions: Any) -> dict[str, ExportOutput]:
    """The outputs, with one under the default key."""
    if given is None:
        return {DEFAULT_KEY: PredictOutput(predictions)}
    if not isinstance(given, dict) or not all(isinstance(v, ExportOutput) for v in given.values()):
        raise TypeError(f"export_outputs must be a dict of ExportOutput objects, given: {given}")
    if len(given) > 1 and DEFAULT_KEY not in given:
        raise ValueError(
            f"Multiple export_outputs were provided, but none is under the key '{DEFAULT_KEY}'."
        )
    return {DEFAULT_KEY: next(iter(given.values()))} | given if given else given


class _Receiver(NamedTuple):
    features: Any
    receiver_tensors: Any
    receiver_tensors_alternatives: Any


def _inputs(tensors: Any, alternatives: Any) -> tuple[Any, Any]:
    if not isinstance(alternatives, dict | None):
        raise ValueError(f"receiver_tensors_alternatives must be a dict: {alternatives}.")
    return _named(tensors, "input", "receiver_tensor"), alternatives and {
        key: _named(each, "input", "receiver_tensor") for key, each in alternatives.items()
    }


class ServingInputReceiver(_Receiver):
    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> "ServingInputReceiver":
        inputs = _inputs(receiver_tensors, receiver_tensors_alternatives)
        return super().__new__(cls, _named(features, "feature", "feature"), *inputs)


class TensorServingInputReceiver(_Receiver):
    """For a model function whose features are one tensor, not a dict."""

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> "TensorServingInputReceiver":
        if isinstance(features, dict):
            raise ValueError("feature must be a Tensor or SparseTensor, not a dict.")
        _named(features, "feature", "feature")
        inputs = _inputs(receiver_tensors, receiver_tensors_alternatives)
        return super().__new__(cls, features, *inputs)


def signature_defs(receiver: Any, outputs: dict[str, ExportOutput]) -> dict[str, Any]:
    """A signature for each pair of inputs and output that go together."""
    inputs = {"": receiver.receiver_tensors}
    inputs |= {f"{key}:": x for key, x in (receiver.receiver_tensors_alternatives or {}).items()}
    found = {}
    for prefix, tensors in inputs.items():
        for key, output in outputs.items():
            try:
                found[f"{prefix}{key}"] = output.as_signature_def(tensors)
            except ValueError as error:
                logging.info("Signature '%s%s' is left out of the export: %s", prefix, key, error)
    if DEFAULT_KEY not in found:
        logging.warning("Export includes no default signature!")
    return found


def build_raw_serving_input_receiver_fn(
    features: dict[str, Tensor], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    def serving_input_receiver_fn() -> ServingInputReceiver:
        fed = {
            key: ops.placeholder(x.dtype, [default_batch_size, *x.shape.as_list()[1:]], x.op.name)
            for key, x in features.items()
        }
        return ServingInputReceiver(fed, dict(fed))

    return serving_input_receiver_fn


def build_parsing_serving_input_receiver_fn(
    feature_spec: dict[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    def serving_input_receiver_fn() -> ServingInputReceiver:
        examples = ops.placeholder(dtypes.string, [default_batch_size], "input_example_tensor")
        return ServingInputReceiver(
            ops.parse_example(examples, feature_spec), {"examples": examples}
        )

    return serving_input_receiver_fn

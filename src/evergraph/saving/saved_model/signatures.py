"""SignatureDefs: the named inputs and outputs by which a server calls a model."""

from collections.abc import Mapping
from typing import Any

from evergraph.base import dtypes
from evergraph.formats import protos
from evergraph.graph import Graph, SparseTensor, get_default_graph, is_tensor
from evergraph.saving.saved_model import constants
from evergraph.variables.slices import with_scope

_SPARSE_PARTS = ("indices", "values", "dense_shape")


def build_tensor_info(tensor: Any) -> Any:
    if not is_tensor(tensor):
        raise TypeError(f"A signature holds tensors, not {tensor!r}.")
    shape = tensor.get_shape().as_proto()
    info = protos.TensorInfo(dtype=tensor.dtype.as_datatype_enum, tensor_shape=shape)
    if not isinstance(tensor, SparseTensor):
        info.name = tensor.name
        return info
    for part in _SPARSE_PARTS:
        setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    return info


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Graph | None = None, import_scope: str | None = None
) -> Any:
    def find(name: str) -> Any:
        return (graph or get_default_graph()).get_tensor_by_name(with_scope(name, import_scope))

    encoding = tensor_info.WhichOneof("encoding")
    if encoding == "name":
        return find(tensor_info.name)
    if encoding != "coo_sparse":
        raise ValueError(f"Invalid TensorInfo.encoding: {encoding}")
    names = [getattr(tensor_info.coo_sparse, f"{part}_tensor_name") for part in _SPARSE_PARTS]
    return SparseTensor(*map(find, names))


def build_signature_def(
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    method_name: str | None = None,
) -> Any:
    signature = protos.SignatureDef(method_name=method_name)
    for given, field in ((inputs, signature.inputs), (outputs, signature.outputs)):
        for key, info in (given or {}).items():
            field[key].CopyFrom(info)
    return signature


def _of_tensors(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method_name: str) -> Any:
    infos = [{key: build_tensor_info(x) for key, x in side.items()} for side in (inputs, outputs)]
    return build_signature_def(infos[0], infos[1], method_name)


def _check_type(tensor: Any, dtype: dtypes.DType, what: str) -> None:
    if not is_tensor(tensor) or tensor.dtype.base_dtype is not dtype:
        raise ValueError(f"{what} must be a {dtype.name} Tensor, not {tensor!r}.")


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    for side, label in ((inputs, "inputs"), (outputs, "outputs")):
        if not side:
            raise ValueError(f"Prediction {label} cannot be None or empty.")
    return _of_tensors(inputs, outputs, constants.PREDICT_METHOD_NAME)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    _check_type(examples, dtypes.string, "Regression examples")
    _check_type(predictions, dtypes.float32, "Regression output")
    return _of_tensors(
        {constants.REGRESS_INPUTS: examples},
        {constants.REGRESS_OUTPUTS: predictions},
        constants.REGRESS_METHOD_NAME,
    )


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    _check_type(examples, dtypes.string, "Classification examples")
    if classes is None and scores is None:
        raise ValueError("Classification classes and scores cannot both be None.")
    outputs = {}
    if classes is not None:
        _check_type(classes, dtypes.string, "Classification classes")
        outputs[constants.CLASSIFY_OUTPUT_CLASSES] = classes
    if scores is not None:
        _check_type(scores, dtypes.float32, "Classification scores")
        outputs[constants.CLASSIFY_OUTPUT_SCORES] = scores
    return _of_tensors(
        {constants.CLASSIFY_INPUTS: examples}, outputs, constants.CLASSIFY_METHOD_NAME
    )


def is_valid_signature(signature_def: Any) -> bool:
    """Whether TensorFlow Serving could serve it."""
    if signature_def is None or not signature_def.inputs or not signature_def.outputs:
        return False
    if signature_def.method_name == constants.PREDICT_METHOD_NAME:
        return True
    allowed = {
        constants.REGRESS_METHOD_NAME: {("outputs", protos.DT_FLOAT)},
        constants.CLASSIFY_METHOD_NAME: {
            ("classes", protos.DT_STRING),
            ("scores", protos.DT_FLOAT),
        },
    }.get(signature_def.method_name, set())
    inputs, outputs = (
        {(key, info.dtype) for key, info in side.items()}
        for side in (signature_def.inputs, signature_def.outputs)
    )
    return inputs == {("inputs", protos.DT_STRING)} and outputs <= allowed

"""The tools' command lines, for `python -m tensorflow.python.tools.NAME`."""

import argparse
import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph.base import errors
from evergraph.formats import proto_files, protos
from evergraph.saving import checkpoint_utils, freezing
from evergraph.saving.freezing import split_names
from evergraph.saving.tools.transforms import TransformGraph


@contextlib.contextmanager
def reporting(tool: str) -> Iterator[None]:
    """A fault in the user's files or flags ends the command with one message."""
    try:
        yield
    except (errors.OpError, ValueError, AssertionError, OSError, RuntimeError, KeyError) as error:
        sys.exit(f"{tool}: {error}")


def _command(run: Callable[..., Any], **defaults: Any) -> Callable[[], None]:
    """Each of the function's parameters is a flag, of the type of its default."""
    tool = run.__name__.lstrip("_")

    def main() -> None:
        parser = argparse.ArgumentParser(prog=tool)
        for name, parameter in inspect.signature(run).parameters.items():
            default = defaults.get(name, parameter.default)
            options: dict[str, Any] = {
                "default": default,
                "type": int if type(default) is int else str,
            }
            if isinstance(default, bool):
                options |= {"nargs": "?", "const": True, "type": lambda x: x.lower() == "true"}
            parser.add_argument(f"--{name}", required=default is parameter.empty, **options)
        flags, unknown = parser.parse_known_args()
        if unknown:  # TensorFlow passed over these, so scripts have them.
            print(f"{tool}: passing over {' '.join(unknown)}", file=sys.stderr)
        with reporting(tool):
            run(**vars(flags))

    return main


def _graph(path: str) -> Any:
    return proto_files.read_message(path, protos.GraphDef)


def _types(listed: str) -> Any:
    numbers = list(map(int, split_names(listed)))
    return numbers if len(numbers) > 1 else numbers[0]


def _optimize_for_inference(
    input: str, output: str, output_names: str, input_names: str = "", frozen_graph: bool = True,
    placeholder_type_enum: str = "1", toco_compatible: bool = False,
) -> None:  # fmt: skip
    ends = split_names(input_names), split_names(output_names)
    result = freezing.optimize_for_inference(_graph(input), *ends, _types(placeholder_type_enum))
    proto_files.write_message(output, result, not frozen_graph)


def strip_unused_from_files(
    input_graph: str, input_binary: bool, output_graph: str, output_binary: bool,
    input_node_names: str, output_node_names: str, placeholder_type_enum: Any,
) -> None:  # fmt: skip
    ends = split_names(input_node_names), split_names(output_node_names)
    result = freezing.strip_unused(_graph(input_graph), *ends, placeholder_type_enum)
    proto_files.write_message(output_graph, result, not output_binary)


def _transform_graph(
    in_graph: str, out_graph: str, transforms: str, inputs: str = "", outputs: str = "",
    output_as_text: bool = False,
) -> None:  # fmt: skip
    result = TransformGraph(
        _graph(in_graph), split_names(inputs), split_names(outputs), [transforms]
    )
    proto_files.write_message(out_graph, result, output_as_text)


def _inspect_checkpoint(
    file_name: str, tensor_name: str = "", all_tensors: bool = False,
    all_tensor_names: bool = False, count_exclude_pattern: str = "", printoptions: str = "",
) -> None:  # fmt: skip
    settings = dict(each.split("=") for each in printoptions.split())
    with np.printoptions(**{key: int(value) for key, value in settings.items()}):  # type: ignore[arg-type]
        checkpoint_utils.print_tensors_in_checkpoint_file(
            file_name, tensor_name, all_tensors, all_tensor_names, count_exclude_pattern
        )


_UNSET = ("input_graph", "input_saver", "input_checkpoint", "initializer_nodes")
_UNUSED = ("restore_op_name", "filename_tensor_name")
freeze_graph = _command(
    freezing.freeze_graph, **dict.fromkeys(_UNSET + _UNUSED, ""),
    input_binary=False, clear_devices=True,
)  # fmt: skip
optimize_for_inference = _command(_optimize_for_inference)
strip_unused = _command(
    strip_unused_from_files, input_binary=False, output_binary=True, placeholder_type_enum=1
)
transform_graph = _command(_transform_graph)
inspect_checkpoint = _command(_inspect_checkpoint)

"""The rows for `tensorflow.python.saved_model` and `tools`."""

from evergraph.namespaces.internal_paths.common import Sources

_FREEZING = "evergraph.saving.freezing"
_COMMANDS = "evergraph.saving.tools.commands"
_CLI = "evergraph.saving.tools.saved_model_cli"

ROWS: dict[str, Sources] = {
    "python.saved_model": ("saved_model",),
    **{
        f"python.saved_model.{module}": (f"saved_model.{module.removesuffix('_impl')}",)
        for name in ("builder", "loader", "signature_def_utils", "utils")
        for module in (name, f"{name}_impl")
    },
    "python.saved_model.loader_impl": (
        "saved_model.loader",
        "evergraph.saving.saved_model.loader:SavedModelLoader,parse_saved_model",
    ),
    "python.tools.inspect_checkpoint": (
        "evergraph.saving.checkpoint_utils:print_tensors_in_checkpoint_file",
        f"{_COMMANDS}:main=inspect_checkpoint",
    ),
    "python.tools.freeze_graph": (
        f"{_FREEZING}:freeze_graph,freeze_graph_with_def_protos",
        f"{_COMMANDS}:main=freeze_graph,run_main=freeze_graph",
    ),
    "python.tools.optimize_for_inference": (f"{_COMMANDS}:main=optimize_for_inference",),
    "python.tools.optimize_for_inference_lib": (
        f"{_FREEZING}:optimize_for_inference,fold_batch_norms,ensure_graph_is_valid",
        "evergraph.graphdef.editing:node_name_from_input=node_name",
    ),
    "python.tools.strip_unused": (f"{_COMMANDS}:main=strip_unused",),
    "python.tools.strip_unused_lib": (
        f"{_FREEZING}:strip_unused",
        f"{_COMMANDS}:strip_unused_from_files",
    ),
    "python.tools.saved_model_cli": (
        f"{_CLI}:main,create_parser,get_meta_graph_def,get_signature_def_map",
    ),
    "python.tools.saved_model_utils": (
        f"{_CLI}:get_meta_graph_def,get_saved_model_tag_sets",
        "evergraph.saving.saved_model.loader:read_saved_model=parse_saved_model",
    ),
    "tools.graph_transforms": ("evergraph.saving.tools.transforms:TransformGraph",),
    "tools.graph_transforms.transform_graph": (f"{_COMMANDS}:main=transform_graph",),
}

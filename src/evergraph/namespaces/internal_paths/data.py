"""The rows for `tensorflow.python.data`."""

from evergraph.namespaces.internal_paths.common import DATA_EXTRAS, Sources, rows

ROWS: dict[str, Sources] = {
    **rows(
        "python",
        "data data.ops.dataset_ops data.ops.iterator_ops data.ops.readers",
        "data",
        "data:DatasetV1=Dataset,DatasetV2=Dataset",
        "data.experimental:AUTOTUNE,get_next_as_optional,get_structure,to_variant,from_variant",
        "data:get_legacy_output_classes=get_output_classes,get_legacy_output_shapes=get_output_shapes,"
        "get_legacy_output_types=get_output_types",
    ),
    **rows(
        "python.data.experimental.ops",
        DATA_EXTRAS,
        "data.experimental",
        "data.experimental:INFINITE=INFINITE_CARDINALITY,UNKNOWN=UNKNOWN_CARDINALITY",
    ),
    "python.data.ops.optional_ops": ("data.experimental",),
    "python.data.experimental": ("data.experimental",),
    "python.data.util.nest": ("evergraph.data.element_nest", "evergraph.base.nest", "nest"),
    "python.data.util.structure": (
        "evergraph.data.specs:type_spec_from_value,are_compatible,convert_legacy_structure=from_legacy",
        "data.experimental",
    ),
}

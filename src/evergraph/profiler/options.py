"""The dictionaries that say what a profile shows."""

import copy
from typing import Any

TRAINABLE = "_trainable_variables"

_EVERYTHING: dict[str, Any] = {
    "max_depth": 10000, "min_bytes": 0, "min_micros": 0, "min_params": 0, "min_float_ops": 0,
    "order_by": "name", "account_type_regexes": [".*"], "start_name_regexes": [".*"],
    "trim_name_regexes": [], "show_name_regexes": [".*"], "hide_name_regexes": [],
    "account_displayed_op_only": True, "select": ["micros"], "output": "stdout",
}  # fmt: skip
DEFAULTS = _EVERYTHING | {"account_displayed_op_only": False}
PARAMETERS = _EVERYTHING | {"account_type_regexes": [TRAINABLE], "select": ["params"]}
FLOAT_OPS = _EVERYTHING | {"min_float_ops": 1, "order_by": "float_ops", "select": ["float_ops"]}
TIMING = _EVERYTHING | {"min_micros": 1, "select": ["micros", "bytes"]}


class ProfileOptionBuilder:
    def __init__(self, options: dict[str, Any] | None = None) -> None:
        self._options = copy.deepcopy(options or DEFAULTS)

    @staticmethod
    def trainable_variables_parameter() -> dict[str, Any]:
        return copy.deepcopy(PARAMETERS)

    @staticmethod
    def float_operation() -> dict[str, Any]:
        return copy.deepcopy(FLOAT_OPS)

    @staticmethod
    def time_and_memory(min_micros: int = 1, min_bytes: int = 1) -> dict[str, Any]:
        limits = {"min_micros": min_micros, "min_bytes": min_bytes, "order_by": "micros"}
        return copy.deepcopy(TIMING) | limits

    def build(self) -> dict[str, Any]:
        return copy.deepcopy(self._options)

    def _with(self, **options: Any) -> "ProfileOptionBuilder":
        self._options |= {key: value for key, value in options.items() if value is not None}
        return self

    def account_displayed_op_only(self, is_true: bool) -> "ProfileOptionBuilder":
        return self._with(account_displayed_op_only=is_true)

    def order_by(self, attribute: str) -> "ProfileOptionBuilder":
        return self._with(order_by=attribute)

    def select(self, attributes: list[str]) -> "ProfileOptionBuilder":
        return self._with(select=attributes)

    def with_accounted_types(self, account_type_regexes: list[str]) -> "ProfileOptionBuilder":
        return self._with(account_type_regexes=account_type_regexes)

    def with_empty_output(self) -> "ProfileOptionBuilder":
        return self._with(output="none")

    def with_file_output(self, outfile: str) -> "ProfileOptionBuilder":
        return self._with(output=f"file:outfile={outfile}")

    def with_stdout_output(self) -> "ProfileOptionBuilder":
        return self._with(output="stdout")

    def with_max_depth(self, max_depth: int) -> "ProfileOptionBuilder":
        return self._with(max_depth=max_depth)

    def with_min_execution_time(self, min_micros: int = 0) -> "ProfileOptionBuilder":
        return self._with(min_micros=min_micros)

    def with_min_float_operations(self, min_float_ops: int) -> "ProfileOptionBuilder":
        return self._with(min_float_ops=min_float_ops)

    def with_min_memory(self, min_bytes: int = 0) -> "ProfileOptionBuilder":
        return self._with(min_bytes=min_bytes)

    def with_min_parameters(self, min_params: int) -> "ProfileOptionBuilder":
        return self._with(min_params=min_params)

    def with_node_names(
        self, start_name_regexes: Any = None, show_name_regexes: Any = None,
        hide_name_regexes: Any = None, trim_name_regexes: Any = None,
    ) -> "ProfileOptionBuilder":  # fmt: skip
        return self._with(
            start_name_regexes=start_name_regexes, show_name_regexes=show_name_regexes,
            hide_name_regexes=hide_name_regexes, trim_name_regexes=trim_name_regexes,
        )  # fmt: skip

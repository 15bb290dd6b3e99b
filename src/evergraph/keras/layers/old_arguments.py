"""Keras 1's arguments, which programs pass and its saved models hold, as Keras 2's."""

from typing import Any

_RENAMED = {
    "W_constraint": "kernel_constraint", "W_regularizer": "kernel_regularizer",
    "U_regularizer": "recurrent_regularizer", "atrous_rate": "dilation_rate",
    "b_constraint": "bias_constraint", "b_regularizer": "bias_regularizer", "bias": "use_bias",
    "beta_init": "beta_initializer", "border_mode": "padding", "consume_less": "implementation",
    "dim_ordering": "data_format", "dropout_U": "recurrent_dropout", "dropout_W": "dropout",
    "filter_length": "kernel_size", "forget_bias_init": "unit_forget_bias",
    "gamma_init": "gamma_initializer", "init": "kernel_initializer",
    "inner_activation": "recurrent_activation", "inner_init": "recurrent_initializer",
    "length": "size", "nb_filter": "filters", "output_dim": "units", "p": "rate",
    "pool_length": "pool_size", "sigma": "stddev", "stride": "strides", "subsample": "strides",
    "subsample_length": "strides",
}  # fmt: skip
DATA_FORMATS = {"tf": "channels_last", "th": "channels_first", "default": None}
_VALUES: dict[str, Any] = {
    "consume_less": {"cpu": 1, "mem": 1, "gpu": 2}.__getitem__,
    "dim_ordering": DATA_FORMATS.__getitem__,
    "forget_bias_init": lambda name: name == "one",
}
# What a layer with no `kernel` calls it.
_KERNELS = ("kernel", "embeddings", "alpha", "depthwise", "pointwise")
_WINDOW = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")


def updated(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments, with Keras 1's replaced."""
    settings, given = getattr(cls, "settings", {}), {}
    for name, value in kwargs.items():
        new = _RENAMED.get(name, name)
        spellings = [new.replace("kernel_", f"{kernel}_") for kernel in _KERNELS]
        if name in settings or not (names := settings.keys() & spellings):
            given[name] = value
        else:
            given |= dict.fromkeys(names, _VALUES[name](value) if name in _VALUES else value)
    if "momentum" in settings and given.pop("mode", 0):
        raise TypeError("BatchNormalization's `mode=1` and `mode=2` went with Keras 1.")
    rank = getattr(cls, "rank", 0)
    if "input_dim" not in settings:
        _gather_input_shape(given, is_sequence="return_sequences" in settings or rank == 1)
    if window := tuple(given.pop(name) for name in _WINDOW if name in given):
        given["kernel_size"] = window
    if "recurrent_initializer" in settings and "implementation" not in settings:
        given.pop("consume_less", None)  # A SimpleRNN has one implementation.
        given.pop("implementation", None)
    if "output_padding" in settings:
        given.pop("output_shape", None)
    if "filters" in settings and rank > 1 and len(args) == rank + 1:
        # `Conv2D(32, 3, 3)` gives a height and a width, and no stride.
        is_old = all(isinstance(each, int) for each in args[1:])
        if is_old and not kwargs.keys() & {"padding", "strides", "data_format"}:
            args = args[0], args[1:]
    return args, given


def _gather_input_shape(given: dict[str, Any], is_sequence: bool) -> None:
    if is_sequence or "input_length" in given:
        length, width = given.pop("input_length", None), given.pop("input_dim", None)
        if width is not None:
            given["input_shape"] = length, width
    elif given.get("input_dim", 0) is None:
        del given["input_dim"]

"""tf.data.Options. They allow a pipeline to be run in other ways; none is needed here."""

from typing import Any, ClassVar

from evergraph.base.messages import did_you_mean


class _Settings:
    """A setting is None until it is given a value."""

    _names: ClassVar[str] = ""
    _groups: ClassVar[dict[str, type["_Settings"]]] = {}

    def __init__(self) -> None:
        vars(self).update(dict.fromkeys(self._names.split()))
        vars(self).update({name: kind() for name, kind in self._groups.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(
                f"Cannot set the property {name} on {type(self).__name__}."
                + did_you_mean(name, list(vars(self)))
            )
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def merge(self, options: Any) -> Any:
        if type(options) is not type(self):
            raise TypeError(f"Cannot merge {type(self).__name__} with {options!r}.")
        merged = type(self)()
        for name, own in vars(self).items():
            other = getattr(options, name)
            if isinstance(own, _Settings):
                own = own.merge(other)
            elif None not in (own, other) and own != other:
                raise ValueError(
                    f"Cannot merge incompatible values ({own} and {other}) of option: {name}"
                )
            setattr(merged, name, other if own is None else own)
        return merged


class MapVectorizationOptions(_Settings):
    _names = "enabled use_choose_fastest"


class OptimizationOptions(_Settings):
    _names = """apply_default_optimizations autotune autotune_algorithm autotune_buffers
        autotune_cpu_budget filter_fusion filter_with_random_uniform_fusion hoist_random_uniform
        map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization noop_elimination
        parallel_batch shuffle_and_repeat_fusion"""
    _groups = {"map_vectorization": MapVectorizationOptions}


class ThreadingOptions(_Settings):
    _names = "max_intra_op_parallelism private_threadpool_size"


class DistributeOptions(_Settings):
    _names = "auto_shard num_devices"


class Options(_Settings):
    _names = "experimental_deterministic experimental_slack experimental_stateful_whitelist"
    _groups = {
        "experimental_distribute": DistributeOptions,
        "experimental_optimization": OptimizationOptions,
        "experimental_threading": ThreadingOptions,
    }

"""tf.test.Benchmark: timing a run, and reporting it."""

import statistics
import time
from typing import Any

from evergraph.formats import protos


def benchmark_config() -> Any:
    """Evergraph never drops an op that is only waited for, so the default serves."""
    return protos.ConfigProto()


class Benchmark:
    @classmethod
    def is_abstract(cls) -> bool:
        return cls is Benchmark

    def report_benchmark(
        self, iters: Any = None, cpu_time: Any = None, wall_time: Any = None,
        throughput: Any = None, extras: Any = None, name: str | None = None, metrics: Any = None,
    ) -> None:  # fmt: skip
        if extras is not None and not isinstance(extras, dict):
            raise TypeError("extras must be a dict")
        title = ".".join(filter(None, [type(self).__name__, name]))
        figures = {"iters": iters, "cpu_time": cpu_time, "wall_time": wall_time}
        figures["throughput"] = throughput
        figures |= (extras or {}) | {each["name"]: each["value"] for each in metrics or ()}
        shown = ", ".join(f"{key}: {x}" for key, x in figures.items() if x is not None)
        print(f"Benchmark [{title}] {shown}")

    def run_op_benchmark(
        self, sess: Any, op_or_tensor: Any, feed_dict: Any = None, burn_iters: int = 2,
        min_iters: int = 10, store_trace: bool = False, store_memory_usage: bool = True,
        name: str | None = None, extras: Any = None, mbs: float = 0,
    ) -> dict[str, Any]:  # fmt: skip
        """Reports the median time of `min_iters` runs. Memory is not measured."""
        if store_trace:
            raise NotImplementedError("For a trace, use `evergraph profile` or tf.RunMetadata.")
        times = []
        for _ in range(burn_iters + min_iters):
            start = time.perf_counter()
            sess.run(op_or_tensor, feed_dict)
            times.append(time.perf_counter() - start)
        median = statistics.median(times[burn_iters:])
        found = {"iters": min_iters, "wall_time": median, "throughput": mbs / median}
        report: dict[str, Any] = found | {"extras": dict(extras or {}), "name": name}
        self.report_benchmark(**report)
        return report

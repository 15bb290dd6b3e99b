"""Timeline: a traced run in the format that Chrome's and Perfetto's trace viewers read."""

import json
import re
from typing import Any

_LABEL = re.compile(r".* = (\w+)\((.*)\)")


class Timeline:
    def __init__(self, step_stats: Any, graph: Any = None) -> None:
        self._step_stats = step_stats

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False
    ) -> str:
        """A trace holds times only, so neither option has anything to add."""
        events: list[dict[str, Any]] = []
        for pid, device in enumerate(self._step_stats.dev_stats):
            events.append(
                {
                    "name": "process_name",
                    "ph": "M",
                    "pid": pid,
                    "args": {"name": f"{device.device} Compute"},
                }
            )
            events += [_event(node, pid) for node in device.node_stats]
        return json.dumps({"traceEvents": events}, indent=4)


def _event(node: Any, pid: int) -> dict[str, Any]:
    label = _LABEL.fullmatch(node.timeline_label)
    kind, inputs = label.groups() if label else ("unknown", "")
    details = {f"input{index}": name for index, name in enumerate(inputs.split(", ")) if name}
    return {
        "ph": "X",
        "cat": "Op",
        "name": kind,
        "pid": pid,
        "tid": node.thread_id,
        "ts": node.all_start_micros,
        "dur": node.all_end_rel_micros,
        "args": {"name": node.node_name, "op": kind, **details},
    }

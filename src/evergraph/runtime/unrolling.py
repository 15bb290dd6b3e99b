"""Writes a program that runs often as one Python function, with its slots as local variables.

That saves a third of the time of a step that does little.
"""

from collections.abc import Callable, Sequence
from typing import Any

from evergraph.runtime.failures import explain
from evergraph.runtime.forms import Work


def unrolled(
    works: Sequence[Work], inputs: list[int], outputs: list[int], constants: dict[int, Any]
) -> Callable[..., Sequence[Any]]:
    def listed(slots: Any) -> str:
        return "".join(f"v{slot}, " for slot in slots)

    def failure(error: Exception, place: int, values: dict[str, Any]) -> Exception:
        given = [values.get(f"v{slot}", constants.get(slot)) for slot in works[place].inputs]
        return explain(error, works[place].step, given)

    scope: dict[str, Any] = {f"v{slot}": constants.get(slot) for slot in (*outputs, *constants)}
    scope["failure"] = failure
    lines, live = [], {*outputs, *constants}
    for place, (function, taken, output, _) in reversed(list(enumerate(works))):
        scope[f"f{place}"] = function
        made = output if isinstance(output, list) else [output]
        target = f"[{listed(made)}*_]" if isinstance(output, list) else f"v{output}"
        dropped = "".join(f"v{slot} = " for slot in {*taken, *made} - live)
        lines.append(f"  at = {place}; {target} = f{place}({listed(taken)}); {dropped}None")
        live.update(taken)
    parameters = [f"v{slot}" if slot else f"unused{n}" for n, slot in enumerate(inputs)]
    source = [f"def run({', '.join(parameters)}):", " try:", "  v0 = None", *reversed(lines)]
    source += [" except Exception as error:", "  raise failure(error, at, locals()) from None"]
    exec("\n".join([*source, f" return ({listed(outputs)})"]), scope)
    return scope["run"]

"""The errors of `get_variable`, with the lines of the program that led to them."""

import re
from typing import Any

from evergraph.base import callsite
from evergraph.base.messages import did_you_mean
from evergraph.variables.scopes import get_variable_scope
from evergraph.variables.state import variable_store
from evergraph.variables.variable import Variable

_NOTEBOOK_CELL = re.compile(r"<ipython-input-|[/\\]ipykernel_\d+[/\\]|^<cell")


def first_defined(variable: Variable) -> str:
    return f"Originally defined at:\n{variable.call_site}"


def already_exists(name: str, variable: Variable) -> ValueError:
    fix = (
        "To share it, ask for it inside `tf.variable_scope(..., reuse=True)` or "
        "`reuse=tf.AUTO_REUSE`. For a second variable, use another name or scope."
    )
    if any(_NOTEBOOK_CELL.search(line.filename) for line in variable.call_site):
        fix = (
            "If a notebook cell was run twice, the graph still holds the first run's variables: "
            f"call tf.reset_default_graph() before building the model.\n{fix}"
        )
    return ValueError(
        f"Variable {name} already exists, disallowed. Did you mean to set reuse=True or "
        f"reuse=tf.AUTO_REUSE in VarScope? {first_defined(variable)}\n{fix}"
    )


def does_not_exist(name: str) -> ValueError:
    lines = [
        f"Variable {name} does not exist, or was not created with tf.get_variable(). Did you mean "
        "to set reuse=tf.AUTO_REUSE in VarScope?"
    ]
    if site := get_variable_scope().reuse_site:
        lines.append(f"Reuse is on here, so no variable can be made. It was turned on at:\n{site}")
    return ValueError("\n".join([*lines, _advice_for_missing(name)]))


def _advice_for_missing(name: str) -> str:
    store = variable_store()
    if name.endswith("/"):  # Only slots are named so.
        return (
            "An optimizer or moving average needs this new variable. Keep reuse from leaking out "
            "of the model: put the code that turns it on inside\n"
            "    with tf.variable_scope(tf.get_variable_scope()):\n"
            "and call minimize(), apply_gradients() or apply() after that block."
        )
    for op, variable in store.by_op.items():
        if op.name == name and variable not in store.shared.values():
            return (
                f"There is a variable of that name, but tf.Variable made it, at:\n"
                f"{variable.call_site}\nMake it with tf.get_variable to share it."
            )
    near = did_you_mean(name, [each for each in store.shared if not each.endswith("/")])
    return (f"{near.strip()} To make it, ask for it once before reuse is turned on.").strip()


def mismatch(name: str, what: str, asked: Any, found: Any, variable: Variable) -> ValueError:
    return ValueError(
        f"Trying to share variable {name}, but specified {what} {asked} and found {what} {found}. "
        f"{first_defined(variable)}"
    )


def uncalled_initializer(name: str, initializer: type) -> TypeError:
    spelled = f"tf.{initializer.__name__.lower()}_initializer"
    return TypeError(
        f"__init__() got multiple values for argument 'dtype'. The initializer of {name} is the "
        f"class {initializer.__name__} itself, which this release does not call for you. It was "
        f"passed at:\n{callsite.capture()}\nCall it: `initializer={spelled}()`."
    )

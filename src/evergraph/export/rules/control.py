"""If and While."""

import re
from collections.abc import Sequence
from dataclasses import replace

from evergraph.base import dtypes
from evergraph.export.program import Body, Branch, Loop, Variable
from evergraph.export.translation import Translator, rule
from evergraph.export.values import Number, Value, literal, of_numbers
from evergraph.graph import Block, Operation, Tensor


def _translated(t: Translator, block: Block, results: Sequence[Tensor]) -> tuple[Body, list[Value]]:
    op, outer, body = t.op, t.body, Body()
    t.body = body
    t.run_block(block)
    found = [t.read(each, None) for each in results]
    t.op, t.body = op, outer
    return body, found


def _is_number(x: Value) -> bool:
    return x.numbers is not None and not x.numbers.ndim


def _carrier(t: Translator, like: Value, is_number: bool, hint: str) -> tuple[str, Value]:
    """A variable that several places assign to, and the value that it holds."""
    is_tensor = not is_number and like.dtype.kind != "o"
    name = t.program.add_variable(Variable(hint, False, is_tensor))
    if is_number:
        return name, of_numbers(name, like.dtype)
    return name, Value(name, like.dtype, like.sizes if is_tensor else None, like.order)


def _given_to(carrier: Value, x: Value) -> str:
    return literal(x.numbers) if _is_number(carrier) else x.ordered(carrier.order)


def _common(first: Value, second: Value) -> Value:
    """What is known of a value that may be either."""
    sizes = None
    if first.sizes is not None and second.sizes is not None and first.rank == second.rank:
        sizes = tuple(a if a == b else None for a, b in zip(first.sizes, second.sizes))
    dtype = second.dtype if second.dtype.kind == "o" else first.dtype
    return Value("", dtype, sizes, first.order if first.order == second.order else None)


@rule("If")
def _(t: Translator) -> list[Value | None]:
    op = t.op
    test, places = t.read(op.inputs[0], op), t.demand.used_outputs(op)
    results: list[Value | None] = [None] * len(op.outputs)
    if test.constant is not None:
        block = op.blocks[0 if test.constant.all() else 1]
        t.run_block(block)
        for place in places:
            results[place] = t.read(block.results[place], None)
        return results
    (then, firsts), (otherwise, seconds) = (
        _translated(t, block, [block.results[place] for place in places]) for block in op.blocks
    )
    branch = Branch([], test.scalar or f"{test}", t.origin, then=then, otherwise=otherwise)
    for place, *pair in zip(places, firsts, seconds):
        real = [each for each in pair if not each.is_filler] or pair
        if real[0].dtype is dtypes.resource:
            results[place] = real[0]
            continue
        like = _common(real[0], real[-1])
        name, carrier = _carrier(t, like, all(map(_is_number, real)), "result")
        branch.targets.append(name)
        for body, value in zip(branch.bodies, pair):
            body.results.append(_given_to(carrier, value) if value in real else "None")
        results[place] = carrier
    t.body.statements.append(branch)
    return results


def _is_counter(t: Translator, op: Operation, place: int) -> bool:
    """Whether a loop's variable starts at zero and goes up by one."""
    body = op.blocks[1]
    step = t.maker(body.results[place], "Add", "AddV2")
    if step is None or t.values[op.inputs[place]].scalar != "0":
        return False
    one, source = t.maker(step.inputs[1], "Const"), t.maker(step.inputs[0], "BlockParameter")
    return source is body.parameters[place].op and bool(one and one.attrs["value"].tolist() == 1)


def _bounds(t: Translator, test: Tensor, counters: list[Tensor]) -> list[Tensor] | None:
    """The limits, if the test is that counters are below limits that are set outside the loop."""
    if both := t.maker(test, "LogicalAnd"):
        if (fixed := t.maker(both.inputs[1], "Const")) and fixed.attrs["value"].all():
            return _bounds(t, both.inputs[0], counters)
        first, second = (_bounds(t, each, counters) for each in both.inputs)
        return first and second and first + second
    less = t.maker(test, "Less")
    counter = less and t.maker(less.inputs[0], "BlockParameter")
    if less is None or counter is None or counter.outputs[0] not in counters:
        return None
    is_outside = less.inputs[1].op.block is not counter.block
    return [less.inputs[1]] if is_outside or t.maker(less.inputs[1], "Const") else None


def _turns(t: Translator, bounds: list[Tensor]) -> Number:
    limits = []
    for bound in bounds:
        fixed = t.maker(bound, "Const")
        limits.append(int(fixed.attrs["value"]) if fixed else t.number(t.read(bound, t.op)))
    first, *rest = dict.fromkeys(limits)
    for limit in rest:
        first = t.compute("min({}, {})", first, limit)
    return first


@rule("While")
def _(t: Translator) -> list[Value | None]:
    op = t.op
    test, step = op.blocks
    used = t.demand.used_outputs(op)
    initial = {place: t.read(op.inputs[place], op) for place in used}
    counters = [place for place in used if _is_counter(t, op, place)]
    bounds = _bounds(t, test.results[0], [test.parameters[place] for place in counters])
    places = [place for place in used if not (bounds and place in counters)]
    loop = Loop([], literal(_turns(t, bounds)) if bounds else "", t.origin)
    if bounds:
        loop.counter = t.program.add_variable(Variable("step"))
    # Start from all that is known of the first values, and forget what a turn does not keep.
    likes = {place: replace(initial[place], order=None) for place in places}
    numbers = {place for place in places if _is_number(initial[place])}
    while True:
        held = {
            place: of_numbers(loop.counter, initial[place].dtype) for place in counters if bounds
        }
        names = {}
        for place in places:
            hint = "step" if place in counters else _hint(op, place, likes[place])
            names[place], held[place] = _carrier(t, likes[place], place in numbers, hint)
        for place, value in held.items():
            t.values[test.parameters[place]] = t.values[step.parameters[place]] = value
        if not bounds:
            loop.test, (goes_on,) = _translated(t, test, test.results)
            loop.test.results = [goes_on.operand]
        loop.body, found = _translated(t, step, [step.results[place] for place in places])
        widened = {
            place: _common(likes[place], replace(x, order=None)) for place, x in zip(places, found)
        }
        kept = {place for place, x in zip(places, found) if place in numbers and _is_number(x)}
        if kept == numbers and all(widened[place].sizes == likes[place].sizes for place in places):
            break
        likes, numbers = widened, kept
    loop.targets = list(names.values())
    loop.initial = [_given_to(held[place], initial[place]) for place in places]
    loop.body.results = [_given_to(held[place], x) for place, x in zip(places, found)]
    t.body.statements.append(loop)
    for place in counters if bounds else ():
        held[place] = of_numbers(t.let(f"max({loop.text}, 0)", "steps"), initial[place].dtype)
    if not op.attrs["back_prop"]:
        for place in places:
            if held[place].dtype.is_floating:
                held[place] = t.emit(f"{held[place]}.detach()", held[place])
    return [held.get(place) for place in range(len(op.outputs))]


def _hint(op: Operation, place: int, like: Value) -> str:
    if like.dtype.kind == "o":
        return "outputs"
    name = op.inputs[place].op.name.rpartition("/")[2]
    is_telling = re.fullmatch("[a-z_]+", name) and not re.search(
        "zeros|ones|initial|concat|stack|slice", name
    )
    return name if is_telling else "state"

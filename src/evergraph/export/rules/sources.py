"""Where values come from: constants, variables and random numbers; and ops that pass them on."""

from dataclasses import replace
from typing import Any

from evergraph.export.program import Statement
from evergraph.export.translation import Translator, array_behind, filled, rule
from evergraph.export.values import Unsupported, Value, literal, made, of_numbers


@rule("Const")
def _(t: Translator) -> Value:
    dtype = t.op.outputs[0].dtype
    if (array := array_behind(t.op)) and array.outputs[1] in t.values:
        return t.values[array.outputs[1]]
    if t.op.name.rpartition("/")[2].startswith("filler") and t.op.block is not None:
        return replace(t.constant(t.op.attrs["value"], dtype), is_filler=True)
    return t.constant(t.op.attrs["value"], dtype)


@rule("Identity", "Snapshot", "GuaranteeConst", "EnsureShape", "PlaceholderWithDefault", "Print")
def _(t: Translator, x: Value, *printed: Any) -> Value:
    t.keep_name(x)
    return x


rule("IdentityN")(lambda t, xs: xs)
rule("NoOp", "PrintV2", "TensorArrayCloseV3")(lambda t, *inputs: [])


@rule("StopGradient", "PreventGradient")
def _(t: Translator, x: Value) -> Value:
    return t.emit(f"{x.text}.detach()", order=x.order) if x.dtype.kind in "fc" else x


def _check(t: Translator, condition: str) -> None:
    if t.checks is not None:
        t.body.statements.append(Statement([], f"check({condition}, {len(t.checks)})", t.op.name))
        t.checks.append(t.op)


@rule("Assert")
def _(t: Translator, condition: Value, data: Any) -> list[Value]:
    if condition.scalar != "True":
        _check(t, condition.operand)
    return []


@rule("CheckNumerics")
def _(t: Translator, x: Value) -> Value:
    _check(t, f"torch.isfinite({x.text}).all()")
    return x


@rule("Assign")
def _(t: Translator, old: Value, new: Value) -> Value:
    return t.writes.write(new)


def _is_idle(t: Translator) -> bool:
    """Outside training, a moving average has a decay of one, or moves towards itself."""
    if (product := t.maker(t.op.inputs[1], "Mul")) is None:
        return False
    gap = t.maker(product.inputs[0], "Sub")
    ends = {f"{t.values[each]}" for each in gap.inputs} if gap else ()
    return len(ends) == 1 or t.values[product.inputs[1]].scalar == "0.0"


@rule("AssignAdd", "AssignSub")
def _(t: Translator, old: Value, change: Value) -> Value:
    if _is_idle(t):
        return old
    sign = "+" if t.op.definition.type == "AssignAdd" else "-"
    return t.writes.write(t.emit(f"{old} {sign} {change.operand}"))


@rule("Fill")
def _(t: Translator, shape: Value, value: Value) -> Any:
    if shape.constant is not None and value.numbers is not None and shape.constant.prod() <= 8:
        return of_numbers(
            value.numbers[None].repeat(shape.constant.prod()).reshape(shape.fixed), value.dtype
        )
    if value.scalar is None:
        return f"{value}.expand({t.shape(shape)})"
    return filled(t.shape(shape), value.scalar, value.dtype)


@rule("ZerosLike", "OnesLike")
def _(t: Translator, x: Value) -> Value:
    if x.dtype.kind == "o":
        raise Unsupported("belongs to the gradient of a loop")
    is_one = t.op.definition.type == "OnesLike"
    if x.numbers is not None:
        return t.constant(x.numbers.astype(bool) * 0 + is_one, x.dtype)
    return t.emit(f"torch.{'ones' if is_one else 'zeros'}_like({x.text})", order=x.order)


@rule("Range")
def _(t: Translator, start: Value, limit: Value, step: Value) -> str:
    if not start.dtype.is_integer:
        count = f"int(torch.ceil(({limit} - {start.operand}) / {step.operand}))"
        return f"{start.operand} + {step.operand} * torch.arange({count}, {made(start.dtype)})"
    first, last, stride = map(t.number, (start, limit, step))
    bounds = [first, last, stride] if stride != 1 else [first, last] if first != 0 else [last]
    return f"torch.arange({', '.join(map(literal, bounds))}, {made(start.dtype)})"


@rule("LinSpace")
def _(t: Translator, start: Value, stop: Value, count: Value) -> str:
    return f"linspace({start}, {stop}, {t.number(count)})"


@rule("RandomUniform", "RandomStandardNormal")
def _(t: Translator, shape: Value) -> str:
    name = "rand" if t.op.definition.type == "RandomUniform" else "randn"
    return f"torch.{name}({t.shape(shape)}, {made(t.op.attrs['dtype'])})"


@rule("TruncatedNormal")
def _(t: Translator, shape: Value) -> str:
    return f"truncated_normal({t.shape(shape)}, {made(t.op.attrs['dtype'])})"


@rule("RandomUniformInt")
def _(t: Translator, shape: Value, low: Value, high: Value) -> str:
    bounds = f"{literal(t.number(low))}, {literal(t.number(high))}"
    return f"torch.randint({bounds}, {t.shape(shape)}, {made(low.dtype)})"


@rule("Multinomial")
def _(t: Translator, logits: Value, count: Value) -> str:
    draw = f"torch.multinomial({logits}.softmax(-1), {t.number(count)}, replacement=True)"
    return draw + ".int()" * (t.op.attrs["output_dtype"].size == 4)

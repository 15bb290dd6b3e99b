"""Before NumPy 2, its small integers grew to hold a Python integer, and now they overflow.

Only operands that are likely to be such integers are looked at, to keep other arithmetic fast.
"""

import ast
import sys
from typing import Any

from evergraph.legacy.rewriting import call

_GROWING = (ast.Add, ast.Sub, ast.Mult, ast.LShift, ast.BitAnd)


class Promotion(ast.NodeTransformer):
    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        left, right = node.left, node.right
        self.generic_visit(node)
        node.left = _guarded(node.left, node.op, right)
        node.right = _guarded(node.right, node.op, left)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        node.value = _guarded(node.value, node.op, node.target)
        return node


def _guarded(operand: ast.expr, operator: ast.operator, other: ast.expr) -> ast.expr:
    if not isinstance(operator, _GROWING) or _literal(operand) is not None:
        return operand
    number = _literal(other)
    is_wide = number is not None and (not 0 <= number <= 255 or isinstance(operator, ast.LShift))
    # The other operand is read twice, which is harmless only for a number or a plain name.
    again = ast.Name(other.id, ast.Load()) if isinstance(other, ast.Name) else number
    if is_wide or (again is not None and _is_element(operand)):
        return call("promotion.widened", operand, operand, again)
    return operand


def _literal(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
            return -number
    return None


def _is_element(node: ast.expr) -> bool:
    match node:
        case ast.Subscript(slice=key):
            return not any(isinstance(each, ast.Slice) for each in ast.walk(key))
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name in ("amax", "max", "min")
    return False


def widened(value: Any, other: Any) -> Any:
    """`value`, in the type that NumPy gave it for arithmetic with `other`."""
    if type(other) is not int or type(value).__module__ != "numpy":
        return value
    numpy = sys.modules["numpy"]
    if not isinstance(value, numpy.ndarray | numpy.integer):
        return value
    if value.dtype.kind not in "iu" or value.itemsize == 8:
        return value
    if not value.ndim:
        return value.astype(numpy.int64)
    limits = numpy.iinfo(value.dtype)
    if limits.min <= other <= limits.max:
        return value
    wanted = numpy.min_scalar_type(-abs(other) - 1 if limits.min else other)
    return value.astype(numpy.promote_types(value.dtype, wanted))

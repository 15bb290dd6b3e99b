"""How large a model's tensors and variables are."""

from typing import Any


def tensor_description(var: Any) -> str:
    return f"({var.dtype.name} {'x'.join(str(size) for size in var.shape.dims or ())})"


def analyze_ops(graph: Any, print_info: bool = False) -> int:
    """The number of elements in all outputs whose shapes are known."""
    if print_info:
        print("---------\nOperations: name -> (type shapes) [size]\n---------")
    total = 0
    for op in graph.get_operations():
        size = sum(each.shape.num_elements() or 0 for each in op.outputs)
        total += size
        if print_info:
            shapes = ", ".join(tensor_description(each) for each in op.outputs if each.shape)
            print(op.name, "\t->", shapes, f"[{size}]")
    return total


def analyze_vars(variables: Any, print_info: bool = False) -> tuple[int, int]:
    """The number of elements and of bytes."""
    lines = ["---------", "Variables: name (type shape) [size]", "---------"]
    elements = total_bytes = 0
    for var in variables:
        size = var.shape.num_elements() or 0
        elements, total_bytes = elements + size, total_bytes + size * var.dtype.size
        taken = f"[{size}, bytes: {size * var.dtype.size}]"
        lines.append(f"{var.name} {tensor_description(var)} {taken}")
    if print_info:
        print(*lines, f"Total size of variables: {elements}", sep="\n")
        print(f"Total bytes of variables: {total_bytes}")
    return elements, total_bytes

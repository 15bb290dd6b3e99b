"""A whole model as one Python file and its weights."""

import ast
import inspect
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence

import torch

from evergraph.export.program import Program
from evergraph.export.source import names
from evergraph.export.source.classes import Classes
from evergraph.export.source.functions import FunctionText, with_device
from evergraph.export.source.members import Tree
from evergraph.export.source.scopes import Organiser
from evergraph.export.values import type_text
from evergraph.graph import Tensor

_LOAD = '''
def load(path=None):
    """The model, in evaluation mode, with the weights at `path` or else beside this file."""
    model = Model()
    model.load_state_dict(load_file(path or Path(__file__).with_suffix(".safetensors")))
    return model.eval()
'''
_SCOPE = '''
def scope(**members):
    """Holds modules under their names, and computes nothing."""
    return nn.ModuleDict(members)
'''
_IMPORTS = {
    r"\bSequence\[": "from collections.abc import Sequence",
    r"\bPath\(": "from pathlib import Path\n",
    r"\btorch\.": "import torch",
    r"\bF\.": "import torch.nn.functional as F",
    r"\bload_file\(": "from safetensors.torch import load_file",
}


def keywords_for(keys: Sequence[str]) -> dict[str, str]:
    """The argument of `forward` for each input."""
    found = {
        key: key
        for key in keys
        if re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII) and names.unused(key, names.GLOBALS) == key
    }
    for key in keys:
        if key not in found:
            found[key] = names.unused(names.identifier(key), found.values(), names.GLOBALS)
    return {key: found[key] for key in keys}


def _described(name: str, tensor: Tensor) -> str:
    sizes = tensor.shape.sizes
    shape = "of any shape" if sizes is None else str(list(sizes)).replace("None", "?")
    return f"    {name}: {type_text(tensor.dtype).removeprefix('torch.')} {shape}"


def _forward(
    program: Program, tree: Tree, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
) -> list[str]:
    organiser, keywords = Organiser(tree), keywords_for(list(inputs))
    organiser.organise(program.body, tree.root)
    ranks = {name: x.shape.rank for name, x in zip(program.inputs, inputs.values())}
    sources = sorted(ranks, key=lambda name: not ranks[name])
    sources += [each.token for each in tree.root.walk() if each.weight]
    sources += [f"{each.token}.weight" for each in tree.root.walk() if each.layer]
    with_device(program.body, f"{sources[0]}.device" if sources else "None")
    organiser.settle(program.body, tree.root)
    function = FunctionText(program.variables, program.inputs, program.body)
    arguments, lines, results = function.text(dict(zip(program.inputs, keywords.values())))
    # Callers give a plain number for such things as a dropout rate.
    coercions = [
        f"{name} = torch.as_tensor({name}, dtype={type_text(x.dtype)})"
        for name, x in zip(arguments, inputs.values())
        if not x.shape.rank
    ]
    entries = ", ".join(f"{key!a}: {result}" for key, result in zip(outputs, results))
    about = ["Takes:"] * bool(inputs) + list(map(_described, arguments, inputs.values()))
    about += ["Gives:", *(_described(names.identifier(key), x) for key, x in outputs.items())]
    body = ['"""', *about, '"""', *coercions, *lines, f"return {{{entries}}}"]
    method = [f"def forward({', '.join(['self', *arguments])}):", *(f"    {x}" for x in body)]
    if aliases := {key: name for key, name in keywords.items() if key != name}:
        method += [
            "",
            "def __call__(self, /, *args, **inputs):",
            '    """Also takes the inputs by the names that the original model had for them."""',
            f"    renamed = {aliases!a}",
            "    inputs = {renamed.get(key, key): x for key, x in inputs.items()}",
            "    return super().__call__(*args, **inputs)",
        ]
    return method


def helpers_for(source: str) -> list[str]:
    """The source of each helper that is called, directly or not."""
    found: dict[str, str] = {}
    pending = [source]
    while pending:
        called = (
            each.id for each in ast.walk(ast.parse(pending.pop())) if isinstance(each, ast.Name)
        )
        for name in called:
            if name in names.HELPERS and name not in found:
                found[name] = inspect.getsource(names.HELPERS[name])
                pending.append(found[name])
    return [found[name] for name in names.HELPERS if name in found]


def _formatted(source: str) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "--line-length=100", "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout


def write_source(
    program: Program, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
) -> tuple[str, dict[str, torch.Tensor]]:
    """The file's text and its state dict. The program is used up."""
    tree = Tree(program)
    tree.root.methods[""] = "forward", _forward(program, tree, inputs, outputs)
    code = "\n".join([*Classes(tree).lines(), _LOAD])
    code += _SCOPE * bool(re.search(r"= ?scope\(", code))
    helpers = "\n".join(helpers_for(code)).replace(": Sizes", ": Sequence[int]")
    code += helpers.replace("[Sizes]", "[Sequence[int]]")
    imports = [line for pattern, line in _IMPORTS.items() if re.search(pattern, code)]
    imports.append(f"from torch import {'Tensor, ' * ('Tensor' in helpers)}nn")
    title = '"""A TensorFlow model, written for PyTorch by `evergraph export`."""'
    return _formatted("\n".join([title, "", *imports, code])), tree.state_dict()

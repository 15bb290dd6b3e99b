"""Writes GPU kernels as LLVM IR, and turns them into PTX.

Threads share data in one way only: between barriers, a thread reads the shared memory of those
numbered above it. So the simulator can run a block's threads one at a time, the last first.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from evergraph.backends.cpu.instructions import Vectors, element_type
from evergraph.backends.cpu.kernels.writer import INT, POINTER, KernelWriter, Value

THREADS = 256  # In every block.
LARGE = 2**31
_TRIPLE = "nvptx64-nvidia-cuda"
_OLDEST_GPU = "sm_52"  # The driver compiles such PTX for any later one.


class Writer(KernelWriter):
    """A kernel under construction. Its parameters are declared by asking for them in order."""

    def __init__(self, name: str) -> None:
        super().__init__(name, ())
        self.elements = Vectors(self, 1)
        self.thread, self.block = self._register("tid"), self._register("ctaid")
        self.number = self.block * THREADS + self.thread

    def _register(self, name: str) -> Value:
        return self.convert("zext", self.intrinsic(f"nvvm.read.ptx.sreg.{name}.x", "i32"), INT)

    def parameter(self, type: str = INT) -> Value:
        self.parameters.append(Value(self, type, f"%p{len(self.parameters)}"))
        return self.parameters[-1]

    def array(self, dtype: Any) -> "Memory":
        return Memory(self, self.parameter(POINTER), np.dtype(dtype))

    def divisor(self, is_large: bool) -> Callable[[Value], tuple[Value, Value]]:
        """Takes the parameters that `divisor_words` gives. A GPU has no instruction to divide."""
        size, multiplier, shift = self.parameter(), self.parameter(), self.parameter()

        def divide(number: Value) -> tuple[Value, Value]:
            quotient = number // size if is_large else (number * multiplier) >> shift
            return quotient, number - quotient * size

        return divide

    def shared(self, dtype: np.dtype) -> "Memory":
        """One element for each thread of a block."""
        name, element = f"@shared_{self._fresh()}", _in_memory(dtype)
        definition = f"{name} = internal addrspace(3) global [{THREADS} x {element}] undef, align 8"
        self._declarations[definition] = None
        return Memory(self, Value(self, "ptr addrspace(3)", name), dtype)

    def barrier(self) -> None:
        self.intrinsic("nvvm.barrier0", "void")

    def stop_if(self, condition: Value) -> None:
        with self.when(condition):
            self.stop()


def divisor_words(size: int) -> list[int]:
    """Exact for numbers below LARGE (Granlund and Montgomery, 1994)."""
    shift = 31 + (size - 1).bit_length()
    return [size, -(-(1 << shift) // size), shift]


def _in_memory(dtype: np.dtype) -> str:
    return "i8" if dtype.kind == "b" else element_type(dtype)


class Memory:
    """An array. Its elements are vectors of one, which is what `Vectors` works on."""

    def __init__(self, writer: Writer, start: Value, dtype: np.dtype) -> None:
        self._f, self._start, self.dtype = writer, start, dtype

    def _address(self, index: Any) -> Value:
        place = f"{_in_memory(self.dtype)}, {self._start}, {self._f.cast(index, INT)}"
        return self._f.value(self._start.type, f"getelementptr {place}")

    def _load(self, index: Any, type: str) -> Value:
        address = self._address(index)
        return self._f.value(type, f"load {type}, {address}, align {self.dtype.itemsize}")

    def number(self, index: Any) -> Value:
        """An element as a scalar, for an index or a count."""
        return self._load(index, _in_memory(self.dtype))

    def __getitem__(self, index: Any) -> Value:
        value = self._load(index, f"<1 x {_in_memory(self.dtype)}>")
        return self._f.convert("trunc", value, "<1 x i1>") if self.dtype.kind == "b" else value

    def __setitem__(self, index: Any, value: Value) -> None:
        if self.dtype.kind == "b":
            value = self._f.convert("zext", value, "<1 x i8>")
        self._f.emit(f"store {value}, {self._address(index)}, align {self.dtype.itemsize}")


@functools.cache
def _machine() -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(_TRIPLE)
    return target.create_target_machine(cpu=_OLDEST_GPU, features="+ptx60", opt=2)


def assemble(source: str, name: str) -> str:
    """The PTX for IR that defines `@kernel`, under a name that a profiler will show."""
    machine = _machine()
    source = source.replace("define void @kernel(", f"define ptx_kernel void @{name}(")
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_assembly(module)


class Kernel:
    def __init__(self, writer: Writer) -> None:
        self.name, self.ptx = writer.name, assemble(writer.finish().source, writer.name)


class Divisor(NamedTuple):
    """Stands for the three arguments that `divisor_words` gives."""

    size: Any


class Launch(NamedTuple):
    """A kernel on at least that many threads. An argument is a size, a Divisor or a View."""

    kernel: Kernel
    threads: int
    arguments: Sequence[Any]


def generator(write: Callable[..., Writer]) -> Callable[..., Kernel]:
    """Makes a function that writes IR give a Kernel, written once for each set of arguments."""
    return functools.cache(lambda *variant, **options: Kernel(write(*variant, **options)))

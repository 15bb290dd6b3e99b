"""Turns LLVM IR into machine code for this CPU, once per process and once per user."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

import llvmlite.binding as llvm
import torch

from evergraph.base import settings

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

TRIPLE: str = llvm.get_process_triple()
IS_X86 = TRIPLE.startswith("x86_64")
IS_ARM = TRIPLE.startswith(("aarch64", "arm64"))


def _host_features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # Some systems only name the CPU, which implies its features.
        return ""


_CPU = llvm.get_host_cpu_name()
_FEATURES = _host_features()


def _host_unit() -> str:
    features = _FEATURES.split(",")
    if IS_ARM:
        return "neon"
    return "avx512" if "+avx512f" in features else "avx2" if "+avx" in features else "sse"


# The float32 lanes of a vector register, and the number of such registers.
_UNITS = {"avx512": (16, 32), "avx2": (8, 16), "neon": (4, 32), "sse": (4, 16)}
HOST_LANES = _UNITS[_host_unit()][0]
# LLVM splits or widens vectors to fit, so tests can run another CPU's tiles on this one.
LANES, REGISTERS = _UNITS.get(settings.VECTOR_UNIT.get(), _UNITS[_host_unit()])
HAS_BFLOAT16_PRODUCTS = LANES == 16 and "+avx512bf16" in _FEATURES.split(",")

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM halfway through a job.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
_kernels: dict[tuple[str, bool], Kernel] = {}
_DIGEST_BYTES = hashlib.sha256().digest_size


class Kernel:
    """IR text that defines `void @kernel(ptr %args, i64 %task, i64 %thread)`.

    Equal sources give the same object, which is compiled when its address is first needed.
    `optimize=False` is for IR that is already vector code: it skips the optimiser's passes.
    A Kernel that only other kernels call may have any signature.
    """

    __slots__ = ("_address", "name", "optimize", "source")
    source: str
    optimize: bool
    name: str
    _address: int

    def __new__(cls, source: str, optimize: bool = True, name: str = "kernel") -> Kernel:
        known = _kernels.get((source, optimize))
        if known is not None:
            return known
        self = super().__new__(cls)
        self.source, self.optimize, self.name, self._address = source, optimize, name, 0
        return _kernels.setdefault((source, optimize), self)

    @property
    def address(self) -> int:
        if not self._address:
            compile_all([self])
        return self._address

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"


def compile_all(kernels: Iterable[Kernel]) -> None:
    """Gives each kernel its address, linking all the new ones in one go."""
    with _lock:
        pending = {kernel: _symbol(kernel) for kernel in kernels if not kernel._address}
        if not pending:
            return
        codes = []
        for kernel, symbol in pending.items():
            _resolve_externals(kernel.source)
            code = _read_cached(symbol)
            if code is None:
                code = _compile(kernel, symbol)
                _write_cached(symbol, code)
            codes.append(code)
        engine = _engine()
        for code in codes:
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        for kernel, symbol in pending.items():
            kernel._address = engine.get_function_address(symbol)


@functools.cache
def find_symbol(name: str) -> int | None:
    """The address of a function of torch (Sleef, OpenMP) or of the C library, if there is one."""
    for library in _libraries():
        with contextlib.suppress(AttributeError):
            return ctypes.cast(library[name], ctypes.c_void_p).value
    return None


@functools.cache
def _libraries() -> list[ctypes.CDLL]:
    folder = Path(torch.__file__).parent / "lib"
    paths: list[str | None] = [
        str(folder / name) for name in ("libtorch_cpu.so", "libtorch_cpu.dylib", "torch_cpu.dll")
    ]
    paths.append("ucrtbase" if sys.platform == "win32" else None)
    libraries = []
    for path in paths:
        with contextlib.suppress(OSError):
            libraries.append(ctypes.CDLL(path))
    return libraries


def _resolve_externals(source: str) -> None:
    # The linker would end the process over a missing symbol.
    for name in re.findall(r"^\s*declare [^@\n]*@\"?([\w.$]+)", source, re.MULTILINE):
        if not name.startswith("llvm."):
            address = find_symbol(name)
            if address is None:
                raise LookupError(f"A kernel calls {name}, which neither torch nor libm defines.")
            llvm.add_symbol(name, address)


def _new_machine() -> llvm.TargetMachine:
    target = llvm.Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=_CPU, features=_FEATURES, opt=2, jit=True)


_machine = functools.cache(_new_machine)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())
    # Daemon threads may still be inside a kernel at exit, so the code is never unmapped.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _symbol(kernel: Kernel) -> str:
    key = (_PIPELINE, TRIPLE, _CPU, _FEATURES, llvm.llvm_version_info, kernel.optimize)
    return "k" + hashlib.sha256(f"{key}{kernel.source}".encode()).hexdigest()[:40]


_PIPELINE = 2  # Part of the cache key: raise it when `_compile` changes.


def _compile(kernel: Kernel, symbol: str) -> bytes:
    machine = _machine()
    module = llvm.parse_assembly(kernel.source)
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    module.get_function("kernel").name = symbol
    for function in module.functions:
        if not function.is_declaration and function.name != symbol:
            function.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling, options.slp_vectorization = False, True
    builder = llvm.create_pass_builder(machine, options)
    if kernel.optimize:
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    return machine.emit_object(module)


def _read_cached(symbol: str) -> bytes | None:
    try:
        stored = (settings.cache_folder("kernels") / symbol).read_bytes()
    except OSError:
        return None
    digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if digest == _checksum(symbol, code) else None


def _write_cached(symbol: str, code: bytes) -> None:
    folder = settings.cache_folder("kernels")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=folder, suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_checksum(symbol, code) + code)
            os.replace(temporary, folder / symbol)
        except OSError:
            os.unlink(temporary)


def _checksum(symbol: str, code: bytes) -> bytes:
    return hashlib.sha256(symbol.encode() + code).digest()

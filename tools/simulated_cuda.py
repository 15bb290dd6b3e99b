"""The simulator's CUDA driver, streams and CUDA graphs. `simulated_gpu.py` installs them.

A generated kernel runs as the LLVM IR that its PTX was made from, compiled for the host: one thread
at a time, the last of each block first. That tests all but the last step to PTX, and barriers.
"""

import contextlib
import ctypes
import os
import re
import subprocess
import threading

import llvmlite.binding as llvm
import torch

# An address on device N has N + 1 in its top byte, so the host's code crashes on one.
DEVICE_BITS = 56
_INVALID_VALUE, _INVALID_CONTEXT, _INVALID_PTX = 1, 201, 218
_ILLEGAL_ADDRESS, _NOT_WHILE_CAPTURING = 700, 900
_sources = {}


class _State(threading.local):
    def __init__(self):
        self.contexts, self.streams, self.capture, self.device = [], {}, None, 0


state = _State()


def _for_host(source):
    """The IR, inside a function that runs every thread. Also its parameters' types."""
    name, parameters = re.search(r"define ptx_kernel void @(\w+)\((.*)\)", source).groups()
    types = [each.split()[0] for each in parameters.split(", ")]
    source = source.replace(f"ptx_kernel void @{name}(", "void @thread(")
    source = re.sub(r" addrspace\(3\)|(declare|call void) .*@llvm\.nvvm\.barrier.*", "", source)
    source = re.sub(r"declare .*@llvm\.nvvm\..*", "", source)
    source = re.sub(r"call i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\w+).*", r"load i32, ptr @\1", source)
    loads = "".join(
        f"%at{i} = getelementptr i64, ptr %words, i64 {i}\n%w{i} = load {kind}, ptr %at{i}\n"
        for i, kind in enumerate(types)
    )
    return types, source + (
        f"""@tid = internal global i32 0
        @ctaid = internal global i32 0
        define void @kernel(ptr %words, i32 %total, i32 %size) {{
        start: {loads} br label %next
        next: %left = phi i32 [%total, %start], [%number, %next]
        %number = sub i32 %left, 1
        %thread = urem i32 %number, %size
        %block = udiv i32 %number, %size
        store i32 %thread, ptr @tid
        store i32 %block, ptr @ctaid
        call void @thread({", ".join(f"{kind} %w{i}" for i, kind in enumerate(types))})
        %more = icmp ne i32 %number, 0
        br i1 %more, label %next, label %end
        end: ret void }}"""
    )


class Driver:
    """Stands for libcuda."""

    def __init__(self, note):
        self._note, self._modules = note, [None]

    def cuInit(self, flags):
        return 0

    def cuDriverGetVersion(self, number):
        number._obj.value = 990  # No real driver has it, so no verdict is shared with one.

    def cuGetErrorString(self, status, text):
        text._obj.value = b"refused by the simulated driver"

    def cuDeviceGet(self, device, index):
        device._obj.value = index.value

    def cuDevicePrimaryCtxRetain(self, context, device):
        context._obj.value = device.value + 1

    def cuCtxPushCurrent_v2(self, context):
        state.contexts.append(context.value)

    def cuCtxPopCurrent_v2(self, context):
        state.contexts.pop()

    def cuModuleLoadData(self, module, ptx):
        from evergraph.backends.cpu.kernels.jit import Kernel

        if not state.contexts:
            return _INVALID_CONTEXT
        if b".extern" in ptx.value:
            return _INVALID_PTX
        if state.capture is not None:
            return _NOT_WHILE_CAPTURING
        if assembler := os.environ.get("SIMULATED_GPU_PTXAS"):
            command = [assembler, "-arch=sm_90", "-o", os.devnull, "-"]
            subprocess.run(command, input=ptx.value, check=True)
        types, source = _for_host(_sources[ptx.value.decode()])
        if os.environ.get("SIMULATED_GPU_FAULT") == "kernels":
            source = source.replace("fadd", "fsub")
        # It holds the GIL, since threads' numbers and shared memory are globals.
        signature = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32, ctypes.c_int32)
        self._modules.append((state.contexts[-1], types, signature(Kernel(source, False).address)))
        module._obj.value = len(self._modules) - 1

    def cuModuleGetFunction(self, function, module, name):
        function._obj.value = module.value

    def cuLaunchKernel(self, function, *arguments):
        blocks, _, _, threads, _, _, _, stream, parameters, _ = arguments
        context, types, run = self._modules[function.value]
        if state.contexts[-1:] != [context]:
            return _INVALID_CONTEXT
        if len(parameters) != len(types) or not (blocks.value and 0 < threads.value <= 1024):
            return _INVALID_VALUE
        if os.environ.get("SIMULATED_GPU_FAULT") == "crash":
            os.abort()
        words = (ctypes.c_int64 * len(types))()
        for place, (kind, address) in enumerate(zip(types, parameters)):
            words[place] = ctypes.c_int64.from_address(address).value
            if kind == "ptr":
                if words[place] >> DEVICE_BITS != context:
                    return _ILLEGAL_ADDRESS
                words[place] -= context << DEVICE_BITS

        def launch():
            self._note("launch")
            self._note("generated kernel")
            run(words, blocks.value * threads.value, threads.value)

        if state.capture is None:
            launch()
        elif stream.value == state.capture.stream.cuda_stream:
            state.capture.work.append(launch)
        else:
            return _NOT_WHILE_CAPTURING


def _index(device):
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return state.device if index is None else index


@contextlib.contextmanager
def _on_device(device):
    outer, state.device = state.device, _index(device)
    try:
        yield
    finally:
        state.device = outer


def install(note):
    class Stream:
        def __init__(self, device=None, is_default=False):
            self.index, self.cuda_stream = _index(device), 0 if is_default else id(self)

        def synchronize(self):
            if state.capture is not None:
                raise RuntimeError("operation not permitted when stream is capturing")
            note("wait")

    def current_stream(device=None):
        return state.streams.get(_index(device)) or Stream(device, is_default=True)

    @contextlib.contextmanager
    def on_stream(stream):
        outer, state.streams = state.streams, state.streams | {stream.index: stream}
        try:
            with _on_device(stream.index):
                yield
        finally:
            state.streams = outer

    class Graph:
        """`work` is done again on the same memory."""

        def capture_begin(self, pool=None, capture_error_mode="global"):
            self.stream, self.work = current_stream(), []
            if not self.stream.cuda_stream:
                raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
            state.capture = self

        def capture_end(self):
            state.capture = None

        def pool(self):
            return 0, 0

        def replay(self):
            note("graph")
            for each in self.work[
                : -1 if os.environ.get("SIMULATED_GPU_FAULT") == "graphs" else None
            ]:
                each()

    torch.cuda.Stream, torch.cuda.current_stream = Stream, current_stream
    torch.cuda.stream, torch.cuda.device, torch.cuda.CUDAGraph = on_stream, _on_device, Graph
    torch.cuda.synchronize = lambda device=None: Stream(device).synchronize()
    torch.cuda.is_current_stream_capturing = lambda: state.capture is not None

    driver, open_library, emit = (
        Driver(note),
        ctypes.CDLL.__init__,
        llvm.TargetMachine.emit_assembly,
    )

    def open_driver(self, name, *args, **options):
        is_driver = name == "libcuda.so.1"
        open_library(self, None if is_driver else name, *args, **options)
        if is_driver:
            vars(self).update({each: getattr(driver, each) for each in dir(Driver) if "cu" in each})

    def emit_and_remember(self, module):
        source = str(module)
        _sources[ptx := emit(self, module)] = source
        return ptx

    ctypes.CDLL.__init__, llvm.TargetMachine.emit_assembly = open_driver, emit_and_remember

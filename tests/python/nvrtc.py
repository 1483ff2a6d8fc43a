"""Compiles CUDA source with NVIDIA's own compiler, which needs no GPU."""

import ctypes
import functools
import importlib.metadata
import re
import subprocess

import cinter
import pytest

ARCHITECTURES = ("sm_80", "sm_90")


@functools.cache
def library():
    # PyTorch's packages bring NVRTC, and this finds it there or in a toolkit.
    pathfinder = pytest.importorskip("cuda.pathfinder", reason="NVRTC is not installed")
    return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)


@functools.cache
def assemble(source, architecture):
    """Gives what the assembler says of each kernel, and their machine code."""
    nvrtc, program, size = library(), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
    flags = [f"-arch={architecture}", "--fmad=false", "--std=c++17", "-w", "--ptxas-options=-v"]
    options = (ctypes.c_char_p * len(flags))(*map(str.encode, flags))
    status = nvrtc.nvrtcCompileProgram(program, len(flags), options)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    code = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, code)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value.decode()
    return log.value.decode(), code.raw


def census(source, architecture, folder):
    """The most registers of a kernel, the bytes that all spill, and their instructions."""
    log, code = assemble(source, architecture)
    (folder / "kernels.cubin").write_bytes(code)
    files = importlib.metadata.files("nvidia-cuda-cuobjdump")
    tool = next(file.locate() for file in files if file.name == "cuobjdump")
    listing = subprocess.check_output([tool, "-sass", folder / "kernels.cubin"], text=True)
    return {
        "registers": max(map(int, re.findall(r"Used (\d+) registers", log))),
        "spills": sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
        "instructions": len(re.findall(r"/\*[0-9a-f]{4,}\*/ +(?!NOP)\S", listing)),
    }


def spills(programs, architectures=ARCHITECTURES, **options):
    """Compiles for each architecture, and gives the kernels that keep anything in local memory.

    The programs, which go by name, are compiled together, since NVRTC takes long to start.
    """
    sources = [cinter.explain(x, "cuda", target="cuda", **options) for x in programs.values()]
    whole = ""
    for i, source in enumerate(sources):
        renamed = re.sub(r"\b(?=k\d+_\w+\()", f"of_{i}_", source)
        whole += f"namespace of_{i} {{\n{renamed}}}\n"
    found = {}
    for architecture in architectures:
        pattern = r"properties for of_(\d+)_(k\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill"
        kernels = re.findall(pattern, assemble(whole, architecture)[0])
        assert len(kernels) == whole.count("__global__")
        for i, name, stack, spilled in kernels:
            # CUDA's own sin, cos and tan keep a table there, for huge arguments.
            library_bytes = 40 if re.search(r"\b(sin|cos|tan)f?\(", sources[int(i)]) else 0
            if int(stack) > library_bytes or int(spilled):
                found[[*programs][int(i)], name, architecture] = int(stack)
    return found

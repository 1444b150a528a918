"""Compile numeric loops once with numba, and run the machine code without it afterwards.

Importing numba and opening its own cache adds over a second to every command, and that cache is
made of pickles. So a kernel is stored as a plain
object file, which llvmlite loads in milliseconds. Calls release the GIL.

A kernel takes ints, floats and C-contiguous arrays with the types of study/arrays.py, and returns
nothing. It may call the plain functions of its own module, and those that it imports from a module
in the same folder. It may neither allocate nor raise. Indices are not checked, so callers validate
them.
"""

import contextlib
import ctypes
import hashlib
import inspect
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, ParamSpec, get_args

import numpy as np

from fedcd.study.paths import user_path, write_atomically

CACHE_VARIABLE = "FEDCD_CACHE"
ENTRY = "fedcd_kernel"

P = ParamSpec("P")
_LOCK = threading.Lock()


def popcount(word: Any) -> int:
    """The number of set bits. In a kernel this is one instruction."""
    return int(word).bit_count()


def cache_folder() -> Path:
    """Where compiled kernels are kept. They hold no data."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        return user_path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fedcd"


@cache
def _hardware() -> tuple[str, str, str]:
    """This machine's target triple, processor and processor features."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _constants(scope: Mapping[str, Any]) -> Iterator[bytes]:
    """The values that numba may copy from a module into machine code, imported ones included."""
    for name, value in sorted(scope.items()):
        if isinstance(value, np.ndarray):
            yield f"{name} {value.dtype} {value.shape}".encode() + value.tobytes()
        elif isinstance(value, int | float | tuple | np.generic):
            yield f"{name} {value!r}".encode()


def _modules(function: Callable[..., None]) -> list[ModuleType]:
    """A kernel's own module, and those beside it from which it imports functions."""
    folder = function.__module__.rpartition(".")[0]
    names = {each.__module__ for each in function.__globals__.values() if inspect.isfunction(each)}
    beside = {name for name in names - {__name__} if name.rpartition(".")[0] == folder}
    return [sys.modules[name] for name in sorted({function.__module__, *beside})]


def _cache_key(function: Callable[..., None], hardware: str) -> str:
    """A digest of everything that the machine code of a kernel depends on."""
    import llvmlite

    here, numba = Path(__file__), find_spec("numba")
    modules = _modules(function)
    sources = [
        *(Path(inspect.getfile(m)) for m in modules),
        here,
        here.with_name("build.py"),
    ]
    # Asking numba for its version would import it, which is what the cache is there to avoid.
    sources.append(Path((numba and numba.origin) or "").with_name("_version.py"))
    imported = [each for each in function.__globals__.values() if isinstance(each, ModuleType)]
    modules += [each for each in imported if each.__name__.startswith("fedcd.")]
    parts = [
        f"{hardware} {llvmlite.__version__}".encode(),
        *(source.read_bytes() for source in sources),
        *(constant for each in modules for constant in _constants(vars(each))),
    ]
    return hashlib.sha256(b"\n".join(parts)).hexdigest()[:24]


@cache  # Once is enough, however many kernels there are.
def _report_unwritable(folder: Path, reason: str | None) -> None:
    logging.getLogger("fedcd").warning(
        f"Cannot write to {folder}: {reason}. So every new process compiles its kernels again, "
        f"which takes seconds. Set {CACHE_VARIABLE} to a folder that this account can write to."
    )


class Kernel(Generic[P]):
    """A decorator that runs a function as machine code."""

    def __init__(self, function: Callable[P, None]) -> None:
        self.function = function
        self.parameters: list[tuple[str, int]] = [
            get_args(p.annotation)[1:] or (np.dtype(p.annotation).name, 0)
            for p in inspect.signature(function).parameters.values()
        ]
        self._call: Callable[..., None] | None = None
        self.wait: Callable[[], None] | None = None
        """Where another process compiles this kernel, a function that waits for it."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None:
        flat: list[Any] = []
        value: Any
        for value, (dtype, ndim) in zip(args, self.parameters, strict=True):
            if not ndim:
                flat.append(value)
            elif value.dtype == dtype and value.ndim == ndim and value.flags.c_contiguous:
                flat += (value.ctypes.data, *value.shape)
            else:
                raise TypeError(f"{self.function.__name__} needs a contiguous {dtype}[{ndim}]")
        (self._call or self.load())(*flat)

    def load(self) -> Callable[..., None]:
        if self.wait:
            self.wait()
        with _LOCK:
            if self._call is None:
                self._call = self._link()
            return self._call

    def is_compiled(self) -> bool:
        return self._call is not None or (cache_folder() / self._cache_name).exists()

    def _link(self) -> Callable[..., None]:
        import llvmlite.binding as llvm

        triple, cpu, features = _hardware()
        target = llvm.Target.from_triple(triple)
        machine = target.create_target_machine(cpu=cpu, features=features, opt=3, jit=True)
        code = self._object_code(machine)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        types: list[Any] = []
        for dtype, ndim in self.parameters:
            scalar = ctypes.c_double if dtype == "float64" else ctypes.c_int64
            types += [ctypes.c_void_p, *[ctypes.c_int64] * ndim] if ndim else [scalar]
        return ctypes.CFUNCTYPE(None, *types)(self._engine.get_function_address(ENTRY))

    @cached_property
    def _cache_name(self) -> str:
        key = _cache_key(self.function, " ".join(_hardware()))
        return f"{self.function.__name__}-{key}.kernel"

    def _object_code(self, machine: Any) -> bytes:
        path = cache_folder() / self._cache_name
        # The file starts with a checksum, since a truncated kernel would crash the process.
        with contextlib.suppress(OSError):
            stored = path.read_bytes()
            if stored[:32] == hashlib.sha256(stored[32:]).digest():
                return stored[32:]

        from fedcd.sums.compiler.build import build

        code = build(
            self.function, _modules(self.function), self.parameters, machine, ENTRY, popcount
        )
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            write_atomically({path: hashlib.sha256(code).digest() + code})
        except OSError as error:
            _report_unwritable(path.parent, error.strerror)
        return code

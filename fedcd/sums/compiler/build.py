"""Turn a kernel's Python source into an object file that needs only the C library."""

import types
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.types.misc import unliteral
from numba.extending import intrinsic

_C_LIBRARY = ("llvm.", "log", "exp", "lgamma", "tanh", "sqrt", "mem")
# numba calls these to free an array and to report an error. Kernels do neither, so they never run.
_UNREACHED = """
define void @NRT_MemInfo_call_dtor(ptr %owner) { ret void }
define void @numba_gil_ensure(ptr %state) { ret void }
define void @PyErr_Clear() { ret void }
"""
_OPTIONS = {
    "error_model": "numpy",
    "forceinline": True,
    # Python never calls these functions and they own no array. Most of the compile time would go
    # to the wrappers and the reference counts.
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def _popcount(_context: Any, word: Any) -> Any:
    return numba.int64(word), lambda _c, builder, _s, args: builder.ctpop(args[0])


def _jit_module(
    function: Callable[..., None], modules: Sequence[types.ModuleType], popcount: object
) -> Any:
    """Compile `function` against copies of its modules in which the helpers are compiled too."""
    scopes = {module.__name__: dict(vars(module)) for module in modules}

    @cache
    def jit(plain: Callable[..., Any]) -> Any:
        copy = types.FunctionType(plain.__code__, scopes[plain.__module__], plain.__name__)
        jitted = numba.njit(**_OPTIONS)(copy)
        typed = jitted.get_call_template
        # Otherwise a helper is compiled again for each different constant that it is given.
        jitted.get_call_template = lambda given, named: typed(tuple(map(unliteral, given)), named)
        return jitted

    for scope in scopes.values():
        for name, value in scope.items():
            if value is popcount:
                scope[name] = intrinsic(_popcount)
            elif isinstance(value, types.FunctionType) and value.__module__ in scopes:
                scope[name] = jit(value)
    return jit(function)


def _c_function(jitted: Any, parameters: Sequence[tuple[str, int]]) -> Any:
    """Wrap a kernel so that it takes each array as an address followed by its shape."""
    names: list[str] = []
    kinds: list[Any] = []
    arguments: list[str] = []
    for position, (dtype, ndim) in enumerate(parameters):
        name, kind = f"a{position}", getattr(numba, dtype)
        shape = [f"{name}_{axis}" for axis in range(ndim)]
        names += [name, *shape]
        kinds += [numba.types.CPointer(kind) if ndim else kind, *[numba.int64] * ndim]
        arguments.append(f"carray({name}, ({', '.join(shape)},))" if ndim else name)
    scope = {"jitted": jitted, "carray": numba.carray, "__name__": __name__}
    exec(f"def entry({', '.join(names)}): jitted({', '.join(arguments)})", scope)
    return numba.cfunc(numba.void(*kinds), error_model="numpy")(scope["entry"])


def build(
    function: Callable[..., None],
    modules: Sequence[types.ModuleType],
    parameters: Sequence[tuple[str, int]],
    machine: Any,
    entry: str,
    popcount: object,
) -> bytes:
    """Object code for `machine` that exports `function` under the name `entry`."""
    compiled = _c_function(_jit_module(function, modules, popcount), parameters)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    stubs = llvm.parse_assembly(_UNREACHED)
    stubs.triple, stubs.data_layout = module.triple, module.data_layout
    module.link_in(stubs)
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = entry
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    # With everything else internal, the optimiser removes numba's unused error handling.
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_interleaving = False  # The loops are short, and would mostly run their remainders.
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    needed = [s.name for s in module.functions if s.is_declaration]
    if foreign := [name for name in needed if not name.startswith(_C_LIBRARY)]:
        raise TypeError(f"kernel {function.__name__} allocates or raises: it needs {foreign}")
    return bytes(machine.emit_object(module))


def skip_machine_code() -> None:
    """Stop numba from making machine code of its own for each helper, which `build` never runs.

    That is a third of its time. It leaves numba of no other use, so only a worker may call this.
    """

    def no_address(library: Any, _name: str) -> int:
        library._ensure_finalized()
        return 0

    JITCodeLibrary._finalize_specific = lambda _library: None
    JITCodeLibrary.get_pointer_to_function = no_address

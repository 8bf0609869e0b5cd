"""``python -m building.objects LEVEL FOLDER``: compile every variant of every kernel, and link them as one library.

Numba's target must be that level's. Each variant gets an entry that takes its arguments as an array of words.
"""

import contextlib
import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba

from building.levels import compiler as c_compiler
from fastreg.kernels import compiler, library
from fastreg.kernels.jit import Batch, batches, every_kernel
from fastreg.kernels.signatures import Signatures
from fastreg.runtime.machine import available_cores

_ARRAY_HEADER = 5  # the words before an array's shape and strides, as in trampoline.c
_MOST_WORKERS = 8  # each compiles the shared helpers again, and holds half a gigabyte

# Numba spells a function's argument types out in its name, which inlining copies into the labels of blocks. LLVM cuts
# labels at 1,024 characters by default, and two blocks with long labels then become one when their text is parsed.
llvm.set_option("fastreg", "--non-global-value-max-name-size=1000000")


def _machine() -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    cpu, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    return target.create_target_machine(cpu, features, opt=3, reloc="pic", codemodel="default")


def _entry(function: Any, name: str, words: int) -> str:
    """LLVM's text for ``int name(words, results)``. Numba's function takes the results, an error and the words."""
    kinds = [str(argument.type) for argument in function.arguments][2:]
    if len(kinds) != words:
        raise RuntimeError(f"Numba {numba.__version__} passes {name} {len(kinds)} words, and trampoline.c {words}.")
    lines = [
        f'declare i32 @"{function.name}"(ptr, ptr, {", ".join(kinds)})',
        f"define i32 @{name}(ptr %words, ptr %results) {{",
        "%error = alloca ptr",
    ]
    for k, kind in enumerate(kinds):
        lines += [f"%place{k} = getelementptr i64, ptr %words, i64 {k}", f"%word{k} = load {kind}, ptr %place{k}"]
    passed = ", ".join(f"{kind} %word{k}" for k, kind in enumerate(kinds))
    lines += [f'%status = call i32 @"{function.name}"(ptr %results, ptr %error, {passed})', "ret i32 %status", "}"]
    return "\n".join(lines)


def _object_code(signatures: Signatures, variant: str) -> bytes:
    signature, name = compiler.numba_signature(signatures, variant), signatures.symbol(variant)
    dispatcher = numba.njit(signature, **compiler.HELPER_FLAGS)(compiler.flat_function(signatures))
    module = llvm.parse_assembly(dispatcher.inspect_llvm(signature.args))
    function = module.get_function(dispatcher.overloads[signature.args].fndesc.llvm_func_name)
    function.name = name + library.DIRECT
    words = sum(_ARRAY_HEADER + 2 * each.ndim if each.ndim else 1 for each in signatures.arguments(variant))
    entry = llvm.parse_assembly(_entry(function, name, words))
    entry.triple, entry.data_layout = module.triple, module.data_layout
    module.link_in(entry)
    module.verify()
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            value.linkage = "external" if value.name in (name, name + library.DIRECT) else "internal"
    machine, passes = _machine(), llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


def _compile(tasks: Batch, folder: str) -> int:
    kernels = every_kernel()
    for place, variant in tasks:
        Path(folder, f"{place}-{ord(variant[:1] or '_')}.o").write_bytes(_object_code(kernels[place], variant))
    return len(tasks)


def _report(text: str, last: bool) -> None:
    """pip hides what a build prints, so this also writes to the terminal, if there is one."""
    print(text, flush=True)
    with contextlib.suppress(OSError), open("/dev/tty", "w") as terminal:
        if not sys.stdout.isatty():
            terminal.write(f"\r  {text}\x1b[K" + ("\n" if last else ""))


def build(level: str, folder: Path) -> None:
    target = folder / library.file_name(level)
    for stale in set(folder.glob(f"kernels-{level}-*.so")) - {target}:
        stale.unlink()
    if target.exists():
        return
    # A kernel with a named workspace takes longest, and should not be left to compile alone at the end.
    kernels = every_kernel()
    work = sorted(batches(), key=lambda batch: not any(kernels[batch[0][0]].bundles))
    total, done = sum(map(len, work)), 0
    workers = min(available_cores(), _MOST_WORKERS)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool,
    ):
        futures = [pool.submit(_compile, batch, scratch) for batch in work]
        _report(f"Compiling {total} kernels for x86-64-{level}, which takes a few minutes", last=False)
        for future in as_completed(futures):
            done += future.result()
            _report(f"Compiled {done} of {total} kernels for x86-64-{level}", last=done == total)
        linked = target.with_suffix(".part")
        flags = ["-shared", "-s", "-Wl,--no-undefined,-Bsymbolic,-z,noexecstack", "-o", str(linked)]
        subprocess.run([*c_compiler(), *flags, *sorted(Path(scratch).glob("*.o")), "-lm"], check=True)
        linked.replace(target)


if __name__ == "__main__":
    build(sys.argv[1], Path(sys.argv[2]))

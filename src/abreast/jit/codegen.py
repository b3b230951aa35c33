"""From a traced program to an object file, through LLVM."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import llvmlite
import llvmlite.binding as llvm

from abreast.jit.flow import Index
from abreast.jit.pointers import Count
from abreast.jit.symbols import undefined_symbols
from abreast.jit.trace import BYTES, Trace, rounded_up, tracing

Program = Callable[[Index], None]
"""Traces the work of one group of lanes, given the whole number that the kernel is called with."""

_SHARES = 64
"""About how many pieces a job is taken in. Threads on neighbouring rows would fight over cache lines."""


class Job(NamedTuple):
    """What a kernel's function is given the address of, as words of 64 bits. Its threads share one."""

    arrays: Count
    """The address of a list of the arrays' addresses."""
    rows: Count
    """The address of a list of row numbers."""
    length: Count
    """How many rows that list has."""
    argument: Count
    scratch: Count
    threads: Count = 0
    """How many threads have come. That tells the next which part of the scratch memory is its own."""
    claimed: Count = 0
    """How many of the rows threads have taken."""


@dataclass(frozen=True)
class Target:
    """A kind of CPU and system, and how many lanes to run on it.

    Code for Windows is compiled as for no system at all: LLVM's loader needs ELF objects there, and Windows'
    own stack probe is a function outside the kernel. `convention` and `attributes` add what Windows needs.
    """

    triple: str
    cpu: str
    features: str
    width: int
    real: str = "float"
    """The working precision of its kernels."""

    @staticmethod
    def host() -> Target:
        """This machine, with as many lanes as its widest register holds floats."""
        features = llvm.get_host_cpu_features()
        width = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
        flags = ",".join(sorted(features.flatten().split(",")))
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), flags, width)

    def in_double(self) -> Self:
        """The same target for kernels that are in double precision throughout, of which half as many fit."""
        return replace(self, width=max(self.width // 2, 1), real="double")

    @property
    def signature(self) -> str:
        """A text for cache keys: with a program's source, it decides the program's code."""
        return f"{self} {llvmlite.__version__}"

    def key_of(self, source: str) -> str:
        """The cache's key for what LLVM's text compiles to."""
        return hashlib.sha256(f"{self.signature}{source}".encode()).hexdigest()

    @property
    def can_round(self) -> bool:
        """Whether an instruction rounds to whole numbers. Without one, LLVM would call the C library."""
        return not self.triple.startswith("x86_64") or "+sse4.1" in self.features.split(",")

    @property
    def convention(self) -> str:
        """LLVM's name for the calling convention of the functions that Python calls."""
        return "win64cc" if self._is_windows and self.triple.startswith("x86_64") else "ccc"

    @property
    def attributes(self) -> str:
        """LLVM's attributes for the functions that compute on lanes."""
        bits = 8 * BYTES[self.real] * self.width
        vectors = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        # Windows grows a stack only if its pages are touched in order, and may overwrite what lies below it.
        stack = '"probe-stack"="inline-asm" noredzone' if self._is_windows else ""
        # Left to itself, LLVM spills vectors to a stack that is aligned to only 16 bytes.
        return f"nounwind noinline alignstack=64 {vectors} {stack}"

    @property
    def _is_windows(self) -> bool:
        return "windows" in self.triple

    def machine(self) -> llvm.TargetMachine:
        """LLVM's code generator for this target."""
        triple = self.triple
        features = self.features
        if self._is_windows:
            triple = f"{triple.split('-')[0]}-unknown-none-elf"
        if self._is_windows and triple.startswith("aarch64"):
            features += ",+reserve-x18"  # Windows keeps the thread's own data there.
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(triple).create_target_machine(
            self.cpu, features, opt=2, reloc="pic", codemodel="small"
        )

    def compile(self, program: Program) -> bytes:
        """Traces the program, and gives its object file."""
        return self.assemble(self.source(program))

    def source(self, program: Program) -> str:
        """Traces the program, and gives it as LLVM's text."""
        with tracing(trace := Trace(self.width, self.can_round, self.real)):
            program(Index("%argument"))
        return _module(trace, self)

    def assemble(self, source: str) -> bytes:
        """The object file for LLVM's text."""
        with lowered(source, machine := self.machine()) as module:
            return machine.emit_object(module)


@contextmanager
def lowered(source: str, machine: llvm.TargetMachine) -> Iterator[llvm.ModuleRef]:
    """Parses, checks and simplifies LLVM's text, and gives the module for as long as the block lasts."""
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        # Tracing has folded constants and shared subexpressions already, so two passes are enough.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_aggressive_dce_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        yield module


def load(code: bytes, target: Target) -> llvm.ExecutionEngine:
    """Loads an object file that calls nothing outside itself. Its functions last as long as the result."""
    # LLVM ends the process if a symbol is missing, or lies too far away for a branch to reach.
    if symbols := undefined_symbols(code):
        raise RuntimeError(
            f"The kernel for {target.cpu} on {target.triple} needs {', '.join(symbols)} from outside itself, "
            'so it cannot be loaded. That is a fault in Abreast; the backend "mujoco" needs no kernel.'
        )
    # With llvmlite's memory manager, code and constants share one block. Apart, they may be out of reach.
    library = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine(), use_lmm=True)
    library.add_object_file(llvm.ObjectFileRef.from_data(code))
    library.finalize_object()
    return library


def _module(trace: Trace, target: Target) -> str:
    """Wraps a trace in `run`, which takes groups of a `Job`'s rows until none is left."""
    declarations = "\n".join(trace.declarations)
    body = "\n".join(trace.locals + trace.lines)
    scratch_bytes = rounded_up(trace.scratch_bytes, 256)
    fields = "\n".join(
        f"%{name} = extractvalue {{ptr, ptr, i64, i64, ptr}} %given, {i}"
        for i, name in enumerate(["arrays", "rows", "count", "argument", "scratches"])
    )
    # Spare lanes repeat the last row. They write what its own lane writes, so no mask is needed.
    own_rows = "\n".join(
        f"""%wanted{lane} = add i64 %first, {lane}
            %beyond{lane} = icmp sgt i64 %wanted{lane}, %last
            %place{lane} = select i1 %beyond{lane}, i64 %last, i64 %wanted{lane}
            %from{lane} = getelementptr i64, ptr %rows, i64 %place{lane}
            %to{lane} = getelementptr i32, ptr %ids, i64 {lane}
            %row{lane} = load i32, ptr %from{lane}
            store i32 %row{lane}, ptr %to{lane}"""
        for lane in range(trace.width)
    )
    return f"""
{declarations}

attributes #0 = {{ {target.attributes} }}

define {target.convention} i64 @scratch_bytes() nounwind {{
  ret i64 {scratch_bytes}
}}

define internal void @group(ptr %arrays, ptr %ids, i64 %argument, ptr noalias %scratch) #0 {{
{body}
  ret void
}}

define {target.convention} void @run(ptr %job) nounwind {{
  %ids = alloca [{trace.width} x i32]
  %given = load {{ptr, ptr, i64, i64, ptr}}, ptr %job
  {fields}
  %threads = getelementptr i64, ptr %job, i64 5
  %thread = atomicrmw add ptr %threads, i64 1 monotonic
  %scratch = getelementptr [{scratch_bytes} x i8], ptr %scratches, i64 %thread
  %claimed = getelementptr i64, ptr %job, i64 6
  %last = sub i64 %count, 1
  %few = udiv i64 %count, {_SHARES * trace.width}
  %groups = add i64 %few, 1
  %share = mul i64 %groups, {trace.width}
  br label %claim
claim:
  %start = atomicrmw add ptr %claimed, i64 %share monotonic
  br label %next
next:
  %first = phi i64 [%start, %claim], [%following, %work]
  %left = icmp slt i64 %first, %count
  br i1 %left, label %work, label %done
work:
  {own_rows}
  call void @group(ptr %arrays, ptr %ids, i64 %argument, ptr %scratch)
  %following = add i64 %first, {trace.width}
  %taken = sub i64 %following, %start
  %more = icmp slt i64 %taken, %share
  br i1 %more, label %next, label %claim
done:
  ret void
}}
"""

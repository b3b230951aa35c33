"""From a traced program to an object file, through LLVM."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import llvmlite
import llvmlite.binding as llvm

from abreast.jit.flow import Index
from abreast.jit.trace import Trace, tracing

Program = Callable[[Index], None]
"""Traces the work of one group of lanes, given the whole number that the kernel is called with."""

_SHARES = 64
"""About how many pieces a job is taken in. Threads on neighbouring rows would fight over cache lines."""


@dataclass(frozen=True)
class Target:
    """A kind of CPU, and how many lanes to run on it."""

    triple: str
    cpu: str
    features: str
    width: int

    @staticmethod
    def host() -> Target:
        features = llvm.get_host_cpu_features()
        width = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
        flags = ",".join(sorted(features.flatten().split(",")))
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), flags, width)

    @property
    def signature(self) -> str:
        """With a program's source, this decides its code."""
        return f"{self} {llvmlite.__version__}"

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, self.features, opt=2, reloc="pic", codemodel="small"
        )

    def compile(self, program: Program) -> bytes:
        return self.assemble(self.source(program))

    def source(self, program: Program) -> str:
        """As LLVM's text."""
        with tracing(trace := Trace(self.width)):
            program(Index("%argument"))
        return _module(trace)

    def assemble(self, source: str) -> bytes:
        with lowered(source, machine := self.machine()) as module:
            return machine.emit_object(module)


@contextmanager
def lowered(source: str, machine: llvm.TargetMachine) -> Iterator[llvm.ModuleRef]:
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # Tracing has folded constants and shared subexpressions already, so two passes are enough.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_aggressive_dce_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        yield module


def load(code: bytes, target: Target) -> llvm.ExecutionEngine:
    """An object file's functions last as long as this does."""
    # With llvmlite's memory manager, code and constants share one block. Apart, they may be out of reach.
    library = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine(), use_lmm=True)
    library.add_object_file(llvm.ObjectFileRef.from_data(code))
    library.finalize_object()
    return library


def _module(trace: Trace) -> str:
    """Wraps a trace in `run`, which takes groups of rows from a shared counter until none is left.

    Its job is the arrays, the rows, their count, the argument, the scratch memory, and two counters at zero.
    Left to itself, LLVM spills vectors to a stack that is aligned to only 16 bytes.
    """
    declarations, body = "\n".join(trace.declarations), "\n".join(trace.locals + trace.lines)
    scratch_bytes = -(-trace.scratch_bytes // 256) * 256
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

; The loader reserves no room for the addresses of C's functions. They fit in the rest of this one's page.
@spare = global i8 0

define i64 @scratch_bytes() nounwind {{
  ret i64 {scratch_bytes}
}}

define internal void @group(ptr %arrays, ptr %ids, i64 %argument, ptr noalias %scratch)
    nounwind noinline alignstack(64)
    "min-legal-vector-width"="{32 * trace.width}" "prefer-vector-width"="{32 * trace.width}" {{
{body}
  ret void
}}

define void @run(ptr %job) nounwind {{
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

"""From a traced program to an object file, through LLVM."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import llvmlite.binding as llvm

from abreast.lanes.jit.flow import Index
from abreast.lanes.jit.trace import Trace, tracing

Program = Callable[[Index], None]
"""Traces the work of one group of lanes, given the whole number that the kernel is called with."""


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

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, self.features, opt=2, reloc="pic", codemodel="small"
        )


def compile_program(program: Program, target: Target) -> bytes:
    with tracing(target.width) as trace:
        program(Index("%argument"))
    machine = target.machine()
    with llvm.create_context() as context, llvm.parse_assembly(_module(trace), context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        # Tracing has folded constants and shared subexpressions already, so two passes are enough.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_aggressive_dce_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return machine.emit_object(module)


def _module(trace: Trace) -> str:
    """Wraps a trace in `run`, which takes groups from a shared counter until none is left.

    Left to itself, LLVM spills vectors to a stack that is aligned to only 16 bytes.
    """
    declarations, body = "\n".join(trace.declarations), "\n".join(trace.locals + trace.lines)
    return f"""
{declarations}

define i64 @scratch_bytes() nounwind {{
  ret i64 {trace.scratch_bytes}
}}

define internal void @group(ptr %arrays, ptr %ids, i64 %argument, ptr noalias %scratch)
    nounwind alignstack(64)
    "min-legal-vector-width"="{32 * trace.width}" "prefer-vector-width"="{32 * trace.width}" {{
{body}
  ret void
}}

define void @run(ptr %arrays, ptr %ids, i64 %groups, ptr %next, i64 %argument, ptr %scratch) nounwind {{
  br label %claim
claim:
  %group = atomicrmw add ptr %next, i64 1 monotonic
  %left = icmp slt i64 %group, %groups
  br i1 %left, label %work, label %done
work:
  %own = getelementptr [{trace.width} x i32], ptr %ids, i64 %group
  call void @group(ptr %arrays, ptr %own, i64 %argument, ptr %scratch)
  br label %claim
done:
  ret void
}}
"""

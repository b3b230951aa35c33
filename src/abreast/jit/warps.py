"""The CUDA target. A lane is a thread, and a warp's threads branch together as a CPU's lanes do.

The same program also compiles for the CPU, where it runs one thread at a time, so that tests need no GPU.
"""

from __future__ import annotations

from dataclasses import dataclass

from abreast.jit.codegen import Program, Target, lowered
from abreast.jit.flow import Index
from abreast.jit.trace import Trace, rounded_up, tracing

WARP = 32
_HEADER = "// Bytes of scratch memory for each warp: "


class WarpTrace(Trace):
    """A trace in which a lane is a thread.

    Scratch memory is laid out as for 32 lanes of a CPU, so accesses are coalesced.
    """

    def __init__(self, can_round: bool = True, real: str = "float") -> None:
        super().__init__(1, can_round, real)
        self.group = WARP
        self.arrays = 0

    def in_any_lane(self, mask: str) -> str:
        """Records a vote among the warp's threads."""
        own = self.pure(f"extractelement <1 x i1> {mask}, i64 0")
        return self.value(self.intrinsic("i1", "nvvm.vote.any.sync", ("i32", "%members"), ("i1", own)))

    def first_lane(self, values: str, kind: str = "float") -> str:
        """Records a copy of the value that the warp's first active thread has."""
        arguments = (
            ("i32", "%members"),
            ("float", super().first_lane(values, kind)),
            ("i32", "%leader"),
            ("i32", "31"),
        )
        return self.pure(self.intrinsic("float", "nvvm.shfl.sync.idx.f32", *arguments))

    def own_part(self, cell: str, kind: str) -> str:
        """The address of this thread's value in a cell of scratch memory."""
        return self.value(f"getelementptr inbounds {kind}, ptr {cell}, i32 %lane")

    def lane_numbers(self) -> str:
        """This thread's number within its warp, as a vector of one."""
        return self.pure("insertelement <1 x i32> poison, i32 %lane, i64 0")

    def array(self, number: int) -> str:
        """Each is an argument of the kernel."""
        self.arrays = max(self.arrays, number + 1)
        return f"%array{number}"

    def element(self, array: int, columns: int, kind: str, lane: int, column: str, private: bool) -> str:
        """The address of a value in this thread's row.

        A private array lies column by column, so accesses are coalesced.
        """
        major, size, minor = (column, "%count", "%row") if private else ("%row", str(columns), column)
        place = self.pure(f"add i64 {self.pure(f'mul i64 {major}, {size}')}, {minor}")
        return self.pure(f"getelementptr {kind}, ptr {self.array(array)}, i64 {place}")


@dataclass(frozen=True)
class WarpTarget(Target):
    """A target whose lanes are the threads of a warp: a GPU, or its emulation on this CPU."""

    @staticmethod
    def cuda() -> WarpTarget:
        """The target for NVIDIA GPUs, whose PTX the driver compiles for any from Turing on."""
        return WarpTarget("nvptx64-nvidia-cuda", "sm_75", "+ptx63", 1)

    @staticmethod
    def emulated() -> WarpTarget:
        """The target that runs the same program on this CPU, one thread at a time."""
        host = Target.host()
        return WarpTarget(host.triple, host.cpu, host.features, 1)

    def source(self, program: Program) -> str:
        """Traces the program, and gives its need of scratch memory on one line, and then LLVM's text."""
        with tracing(trace := WarpTrace(self.can_round, self.real)):
            program(Index("%argument"))
        scratch_bytes = rounded_up(trace.scratch_bytes, 256)
        return f"{_HEADER}{scratch_bytes}\n{_module(trace, scratch_bytes)}"

    def assemble(self, source: str) -> bytes:
        """Gives the first line again, for `split` to read, and then PTX or an object file."""
        header, _, text = source.partition("\n")
        machine = self.machine()
        is_cuda = self == WarpTarget.cuda()
        with lowered(text if is_cuda else _one_thread_at_a_time(text, self), machine) as module:
            code = machine.emit_assembly(module).encode() if is_cuda else machine.emit_object(module)
        return f"{header}\n".encode() + code


def split(compiled: bytes) -> tuple[int, bytes]:
    """Parts what a `WarpTarget` compiled into the bytes of scratch memory that a warp needs,
    and the code.
    """
    header, _, code = compiled.partition(b"\n")
    return int(header[len(_HEADER) :]), code


def _module(trace: WarpTrace, scratch_bytes: int) -> str:
    """A block is one warp, which takes 32 rows at a time. Threads whose row is not `wanted` sit those out."""
    trace.intrinsic("i32", "cttz.i32", ("i32", ""), ("i1", ""))
    declarations, locals_, body = (
        "\n".join(part) for part in (trace.declarations, trace.locals, trace.lines)
    )
    fixed = "ptr %wanted, i64 %count, i64 %argument, ptr noalias %scratches"
    arrays = "".join(f", ptr %array{i}" for i in range(trace.arrays))
    return f"""
{declarations}
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
declare i32 @llvm.nvvm.vote.ballot.sync(i32, i1)

define ptx_kernel void @run({fixed}{arrays}) nounwind #0 {{
entry:
{locals_}
  %lane = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %warp32 = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %warps32 = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  %lane64 = zext i32 %lane to i64
  %warp = zext i32 %warp32 to i64
  %warps = zext i32 %warps32 to i64
  %scratch = getelementptr [{scratch_bytes} x i8], ptr %scratches, i64 %warp
  br label %claim
claim:
  %group = phi i64 [%warp, %entry], [%following, %next]
  %first = mul i64 %group, {WARP}
  %left = icmp slt i64 %first, %count
  br i1 %left, label %gather, label %done
gather:
  %row = add i64 %first, %lane64
  %inside = icmp slt i64 %row, %count
  %asked = select i1 %inside, i64 %row, i64 %first
  %flag_at = getelementptr i8, ptr %wanted, i64 %asked
  %flag = load i8, ptr %flag_at
  %raised = icmp ne i8 %flag, 0
  %active = and i1 %inside, %raised
  %members = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %active)
  %leader = call i32 @llvm.cttz.i32(i32 %members, i1 false)
  br i1 %active, label %work, label %next
work:
{body}
  br label %next
next:
  %following = add i64 %group, %warps
  br label %claim
done:
  ret void
}}
"""


def _one_thread_at_a_time(source: str, target: Target) -> str:
    """A thread that is alone wins every vote. `become` says which thread `run` is to be."""
    kept = (line for line in source.splitlines() if not (line.startswith("declare") and "nvvm" in line))
    registers = "\n".join(
        f"""@{name} = internal global i32 0
            define internal i32 @alone.read.ptx.sreg.{name}.x() {{
              %value = load i32, ptr @{name}
              ret i32 %value
            }}"""
        for name in ("tid", "ctaid", "nctaid")
    )
    return (
        "\n".join(kept).replace("@llvm.nvvm.", "@alone.").replace("ptx_kernel", target.convention)
        + f"""
attributes #0 = {{ {target.attributes} }}
{registers}
define internal i1 @alone.vote.any.sync(i32 %members, i1 %own) {{ ret i1 %own }}
define internal i32 @alone.vote.ballot.sync(i32 %members, i1 %own) {{ ret i32 1 }}
define internal float @alone.shfl.sync.idx.f32(i32 %members, float %own, i32 %from, i32 %last) {{
  ret float %own
}}
define {target.convention} void @become(i32 %thread, i32 %block, i32 %blocks) {{
  store i32 %thread, ptr @tid
  store i32 %block, ptr @ctaid
  store i32 %blocks, ptr @nctaid
  ret void
}}
"""
    )

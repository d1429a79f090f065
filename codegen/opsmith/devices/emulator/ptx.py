"""NVRTC's PTX as C++ for the emulator, so that what runs is what NVIDIA's compiler made.

Whatever is not known here is an error. Wherever PTX lets the assembler fuse a product into a sum,
it is fused.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opsmith.devices.emulator.ptx_instructions import find
from opsmith.errors import BuildError

_FUNCTION = re.compile(
    r"^(?:\.visible |\.weak )?\.(?P<kind>entry|func)\s+(?:\((?P<result>[^)]*)\)\s*)?"
    r"(?P<name>\w+)\s*\((?P<parameters>[^)]*)\)(?P<hints>[^{;]*)(?:;|\{(?P<body>.*?)^\})",
    re.MULTILINE | re.DOTALL,
)
# NVRTC's atomics leave a variable behind. Any use of one would fail to compile.
_HEADER = re.compile(r"^\.(?:(?:version|target|address_size) .*|global [^=;]*;)", re.MULTILINE)
_STATEMENT = re.compile(r"[{}]|[\w$]+:|[^\s;][^;]*")
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,|\s]+")
_VARIABLE = re.compile(
    r"\.(?P<space>param|local|shared) (?:\.align (?P<align>\d+) )?\.[bsuf](?P<bits>\d+) "
    r"(?:\.ptr (?:\.global )?\.align \d+ )?(?P<name>[\w$]+)(?:\[(?P<count>\d+)\])?"
)
_SPACE, _TYPE = r"(?:\.(?P<space>global|shared|local|param))?", r"\.(?P<t>[bsuf](?:8|16|32|64))"
_ACCESS = re.compile(rf"(?P<how>ld|st)(?:\.volatile)?{_SPACE}(?:\.nc)?(?:\.v[24])?{_TYPE}")
_ATOMIC = re.compile(rf"atom{_SPACE}\.(?P<how>add|min|max|or|cas){_TYPE}")
_SPECIAL = {
    "%tid.x": "threadIdx.x",
    "%ctaid.x": "blockIdx.x",
    "%ntid.x": "blockDim.x",
    "%nctaid.x": "gridDim.x",
}


class UnknownPtxError(BuildError):
    def __init__(self, text: str) -> None:
        super().__init__(f"the PTX checker does not know `{text}`, so nothing ran")


@dataclass(frozen=True)
class _Step:
    text: str
    guard: str | None
    opcode: str
    operands: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> _Step:
        guard, rest = text[1:].split(" ", 1) if text.startswith("@") else (None, text)
        opcode, _, operands = rest.partition(" ")
        return cls(text, guard, opcode, tuple(_OPERAND.findall(operands)))


def as_cxx(ptx: str) -> str:
    ptx = re.sub(r"//.*", "", ptx)
    if rest := _HEADER.sub("", _FUNCTION.sub("", ptx)).strip():
        raise UnknownPtxError(rest.splitlines()[0][:100])
    functions = (line for found in _FUNCTION.finditer(ptx) for line in _Function(found).lines())
    return "\n".join(["using namespace ptx;", *functions])


def _identifier(name: str) -> str:
    """Apart from C++'s own, such as `shared`."""
    return "ptx_" + name.replace("%", "R").replace("$", "L")


def _cxx_type(t: str) -> str:
    return "bool" if t == "pred" else t.replace("b", "u")


def _listed(operand: str) -> list[str]:
    return re.findall(r"[^\s,{}()]+", operand)


class _Function:
    def __init__(self, found: re.Match[str]) -> None:
        self._found, self._shared_bytes = found, 0
        self._addresses = dict(_SPECIAL)  # and the like: what is not read from a register
        texts = (" ".join(text.split()) for text in _STATEMENT.findall(found["body"] or ""))
        self._steps = list(map(_Step.of, texts))
        written = Counter(x for s in self._steps if s.operands for x in _listed(s.operands[0]))
        # Such a register's factors are kept beside it.
        self._products = {
            step.operands[0]: step.opcode.removeprefix("mul.")
            for step in self._steps
            if step.opcode in ("mul.f32", "mul.f64") and written[step.operands[0]] == 1
        }

    def lines(self) -> Iterator[str]:
        found, is_entry = self._found, self._found["kind"] == "entry"
        given = filter(str.strip, f"{found['result'] or ''},{found['parameters']}".split(","))
        listed = ", ".join(self._variable(" ".join(x.split()), not is_entry) for x in given)
        if is_entry:
            most = re.search(r"\.maxntid (\d+)", found["hints"])
            bounds = f"__launch_bounds__({most[1]}) " if most else ""
            yield f'extern "C" __global__ {bounds}void {found["name"]}({listed})'
        else:
            yield f"static void {_identifier(found['name'])}({listed})"
        if found["body"] is None:
            yield ";"
            return
        yield "{"
        yield from (f"{t} {_identifier(name)}_factors[2];" for name, t in self._products.items())
        for step in self._steps:
            code = self._statement(step)
            yield f"if ({self._bits(step.guard)}) {{ {code} }}" if step.guard else code
        yield "}"

    def _statement(self, step: _Step) -> str:
        opcode, operands = step.opcode, step.operands
        if opcode in ("{", "}"):
            return opcode
        if opcode.endswith(":"):
            return f"{_identifier(opcode[:-1])}:;"
        if opcode.startswith("."):
            return self._declaration(step)
        if found := _ACCESS.fullmatch(opcode):
            return self._access(found, *operands)
        if found := _ATOMIC.fullmatch(opcode):
            return self._atomic(found, *operands)
        if re.fullmatch(r"mov\.b(32|64)", opcode) and "{" in step.text:
            return self._repack(int(opcode[5:]), *operands)
        return self._control(opcode, operands) or self._arithmetic(step)

    # Operands

    def _bits(self, operand: str) -> str:
        if operand in self._addresses:
            return self._addresses[operand]
        if operand.startswith("!"):
            return f"!{self._bits(operand[1:])}"
        if re.fullmatch(r"0[fF][0-9A-Fa-f]{8}|0[dD][0-9A-Fa-f]{16}", operand):
            return f"0x{operand[2:]}ull"
        if re.fullmatch(r"-?(0x[0-9A-Fa-f]+|\d+)U?", operand):
            return f"{int(operand.rstrip('U'), 0) % 2**64}ull"
        if not re.fullmatch(r"%?[\w$]+", operand):
            raise UnknownPtxError(operand)
        return _identifier(operand)

    def _read(self, operand: str, t: str) -> str:
        bits = self._bits(operand)
        return f"as_{t}({bits})" if t.startswith("f") else f"({_cxx_type(t)}){bits}"

    def _write(self, register: str, t: str, value: str) -> str:
        bits = f"of_{t}({value})" if t.startswith("f") else f"({_cxx_type(t)})({value})"
        return "" if register == "_" else f"{_identifier(register)} = {bits};"

    def _pointer(self, operand: str, space: str | None, t: str, count: int = 1) -> str:
        base, _, offset = operand.strip("[]").partition("+")
        where = f"{self._bits(base)} + {self._bits(offset or '0')}, {count * int(t[1:]) // 8}"
        checked = (
            f"at_shared({where}, {self._shared_bytes})" if space == "shared" else f"at({where})"
        )
        return f"{_cxx_type(t)} *p = ({_cxx_type(t)} *){checked};"

    # Declarations

    def _declaration(self, step: _Step) -> str:
        if step.opcode == ".pragma":
            return ""
        if not (found := re.fullmatch(r"\.reg ?\.(pred|[bsuf]\d+) (.*)", step.text)):
            return f"{self._variable(step.text)};"
        names = []
        for name, count in re.findall(r"([%\w]+)(?:<(\d+)>)?", found[2]):
            names += [f"{name}{n}" for n in range(int(count))] if count else [name]
        t = "bool" if found[1] == "pred" else f"u{found[1][1:]}"
        return f"{t} {', '.join(map(_identifier, names))};"

    def _variable(self, text: str, is_reference: bool = False) -> str:
        if not (found := _VARIABLE.fullmatch(text)):
            raise UnknownPtxError(text)
        name, item_bytes = _identifier(found["name"]), int(found["bits"]) // 8
        size, alignment = item_bytes * int(found["count"] or 1), int(found["align"] or item_bytes)
        if found["space"] == "shared":
            # No more aligned than it asks to be.
            start = self._shared_bytes + (alignment - self._shared_bytes) % (2 * alignment)
            self._addresses[found["name"]], self._shared_bytes = str(start), start + size
            return ""
        self._addresses[found["name"]] = f"(u64)&{name}"
        t = f"Bytes<{size}, {alignment}>" if found["count"] else f"u{found['bits']}"
        return f"{t} {'&' * is_reference}{name}"

    # Instructions

    def _control(self, opcode: str, operands: Sequence[str]) -> str | None:
        match opcode, *operands:
            case "bra" | "bra.uni", label:
                return f"goto {_identifier(label)};"
            case ("ret",):
                return "return;"
            case "bar.sync", "0":
                return "__syncthreads();"
            case "call.uni", result, name, arguments:
                given = map(_identifier, _listed(result) + _listed(arguments))
                return f"{_identifier(name)}({', '.join(given)});"
            case "shfl.sync.down.b32", result, is_inside, value, gap, limits, mask:
                where = ", ".join(map(self._bits, (gap, limits)))
                moved = f"shuffle_down({self._bits(value)}, {where}, {self._bits(mask)})"
                test = self._write(is_inside, "pred", f"has_lane_below({where})")
                return test + self._write(result, "b32", moved)
            case "vote.sync.ballot.b32", result, test, mask:
                votes = f"__ballot_sync({self._bits(mask)}, {self._bits(test)})"
                return self._write(result, "b32", votes)
        return None

    def _access(self, found: re.Match[str], first: str, second: str) -> str:
        t, loads = found["t"].replace("f", "b"), found["how"] == "ld"
        values, address = (_listed(first), second) if loads else (_listed(second), first)
        moves = (
            self._write(x, t, f"p[{n}]") if loads else f"p[{n}] = {self._read(x, t)};"
            for n, x in enumerate(values)
        )
        return f"{{ {self._pointer(address, found['space'], t, len(values))} {''.join(moves)} }}"

    def _atomic(self, found: re.Match[str], result: str, address: str, *given: str) -> str:
        """Threads take turns, so it needs no lock."""
        t, space, how = found["t"], found["space"], found["how"]
        first, last = self._read(given[0], t), self._read(given[-1], t)
        new = {
            "add": f"old + {first}" if t.startswith("f") else f"(u64)old + {first}",
            "or": f"old | {first}",
            "cas": f"old == {first} ? {last} : old",
        }.get(how, f"{how}(old, {first})")
        if (how, t) == ("add", "f32") and space != "shared":
            new = f"flushed(flushed(old) + flushed({first}))"
        swap = f"const {_cxx_type(t)} old = *p; *p = {new}; {self._write(result, t, 'old')}"
        return f"{{ {self._pointer(address, space, t)} {swap} }}"

    def _repack(self, bits: int, target: str, source: str) -> str:
        """From a register into its parts, or back."""
        is_split = target.startswith("{")
        parts = _listed(target if is_split else source)
        t, starts = f"b{bits // len(parts)}", range(0, bits, bits // len(parts))
        places = zip(parts, starts, strict=True)
        if is_split:
            return "".join(self._write(x, t, f"{self._bits(source)} >> {n}") for x, n in places)
        joined = " | ".join(f"(u64){self._read(x, t)} << {n}" for x, n in places)
        return self._write(target, f"b{bits}", joined)

    def _arithmetic(self, step: _Step) -> str:
        known = find(step.opcode)
        if known is None or len(step.operands) != len(known.types) + 1:
            raise UnknownPtxError(step.text)
        result, *given = step.operands
        values = list(map(self._read, given, known.types))
        code = self._fused(step, values) or known.code.format(*values)
        factors = enumerate(values if result in self._products else ())
        kept = "".join(f"{_identifier(result)}_factors[{n}] = {x};" for n, x in factors)
        return kept + self._write(result, known.result, code)

    def _fused(self, step: _Step, values: Sequence[str]) -> str | None:
        """A sum that names no rounding, of a product that names none."""
        if re.fullmatch(r"(add|sub)\.f(32|64)", step.opcode):
            signs = "", "-" * step.opcode.startswith("sub")
            for own, other in ((0, 1), (1, 0)):
                if (register := step.operands[1 + own]) in self._products:
                    factors = f"{_identifier(register)}_factors"
                    rest = f"{signs[other]}{values[other]}"
                    return f"fused({signs[own]}{factors}[0], {factors}[1], {rest})"
        return None

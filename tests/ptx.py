"""Runs the PTX that Triton compiles on CPU memory, since its compiler and its interpreter can disagree.

A program's threads go in lockstep, so this checks logic and bounds, and not races or ptxas. It knows
only the instructions that our kernels need, and fails on any other.
"""

import re
from typing import NamedTuple

import numpy as np

TYPES = {
    f"{kind}{bits}": f"{code}{bits // 8}"
    for kind, code in zip("bus", "uui")
    for bits in (8, 16, 32, 64)
}
TYPES |= {"bf16": "u2", "f16": "f2", "f32": "f4", "f64": "f8", "pred": "u1"}
UNSET = 0xDEADBEEFDEADBEEF
TOGETHER = ("bar", "shfl", "redux")
PLAIN = {
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "bfe": lambda value, start, length: value >> start & (1 << length) - 1,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "ex2": np.exp2,
    "fma": lambda a, b, c: (a.astype(np.longdouble) * b + c).astype(a.dtype),
    "mad": lambda a, b, c: a * b + c,
    "max": np.fmax,
    "min": np.fmin,
    "mov": np.copy,
    "mul": np.multiply,
    "neg": np.negative,
    "or": np.bitwise_or,
    "popc": np.bitwise_count,
    "rcp": np.reciprocal,
    "rem": np.fmod,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


class Instruction(NamedTuple):
    guard: str | None
    negated: bool
    words: list[str]  # such as ld, global, b32
    operands: list[str]


class Kernel:
    def __init__(self, ptx):
        head, body = re.sub(r"//.*|\.loc.*", "", ptx).split(".entry")[1].split("{", 1)
        body = re.sub(r"(\$L\w+:)", r"\1;", re.split(r"\.file|\.section", body)[0])
        self.threads, self.code, self.labels = int(re.search(r"reqntid (\d+)", head)[1]), [], {}
        for line in (statement.lstrip("{}\n\t ").rstrip() for statement in body.split(";")):
            if line.endswith(":"):
                self.labels[line[:-1]] = len(self.code)
            elif line and line[0] != ".":
                sign, guard, name, rest = re.match(
                    r"(?:@(!?)(\S+)\s+)?(\S+)(.*)", line, re.S
                ).groups()
                operands = [o.strip("{}[] \t") for o in re.findall(r"\s*(\{[^}]*\}|[^,]+)", rest)]
                self.code.append(Instruction(guard, bool(sign), name.split("."), operands))

    def run(self, grid, parameters, buffers):
        """`buffers` are all the bytes that it may touch."""
        with np.errstate(all="ignore"):
            for place in np.ndindex(*grid):
                Program(self, place, grid, parameters, buffers).run()


class Program:
    """Each register holds 64 raw bits for each thread."""

    def __init__(self, kernel, place, grid, parameters, buffers):
        self.kernel, self.parameters, self.ids = kernel, parameters, np.arange(kernel.threads)
        self.buffers = [(buffer.ctypes.data, buffer) for buffer in buffers]
        self.shared = np.zeros(1 << 16, np.uint8)
        self.registers = {"%tid.x": self.ids.astype(np.uint64), "global_smem": self.filled(0)}
        for axis, at, size in zip("xyz", (*place, 0, 0), (*grid, 1, 1)):
            self.registers |= {
                f"%ctaid.{axis}": self.filled(at),
                f"%nctaid.{axis}": self.filled(size),
            }

    def filled(self, number):
        return np.full(len(self.ids), number % 2**64, np.uint64)

    def get(self, name, kind="b64"):
        if name not in self.registers:
            literal = re.sub("^0[fd]", "0x", name).rstrip("U")
            self.registers[name] = self.filled(
                UNSET if name[0] not in "-0123456789" else int(literal, 0)
            )
        return self.registers[name].astype("u" + TYPES[kind][1]).view(TYPES[kind])

    def put(self, name, values):
        bits = values.view(f"u{values.itemsize}") if values.dtype.kind == "f" else values
        self.registers[name] = np.where(self.active, bits.astype(np.uint64), self.get(name))

    def run(self):
        code, counters = self.kernel.code, np.zeros_like(self.ids)
        while (at := counters.min()) < len(code):
            if at != counters.max():
                at = next(i for i in np.unique(counters) if code[i].words[0] not in TOGETHER)
            guard, negated, words, operands = code[at]
            self.active = counters == at
            counters += self.active
            if guard:
                self.active &= (self.get(guard) != 0) != negated
            if words[0] in ("bra", "ret"):
                counters[self.active] = self.kernel.labels[operands[0]] if operands else len(code)
            elif words[0] != "bar" and self.active.any():
                self.execute(words, operands)

    def execute(self, words, operands):
        (name, *_, kind), (target, *sources) = words, operands
        if words[:2] == ["ld", "param"]:
            self.registers["given"] = self.filled(self.parameters[int(sources[0].rsplit("_")[-1])])
            self.put(target, self.get("given", kind))
        elif name == "ld":
            memory, places = self.locate(words, sources[0])
            values = np.zeros(len(self.ids), memory.dtype)
            values[self.active] = memory[places]
            self.put(target, values)
        elif name == "st":
            memory, places = self.locate(words, target)
            memory[places] = self.get(sources[0], kind)[self.active]
        elif name in ("atom", "red") and "add" in words:
            np.add.at(*self.locate(words, operands[-2]), self.get(operands[-1], kind)[self.active])
        elif name == "mov" and "," in target:
            for half, values in zip(
                target.split(","), np.divmod(self.get(sources[0]), 2**32)[::-1]
            ):
                self.put(half.strip(), values)
        elif name == "mov" and "," in sources[0]:
            low, high = (self.get(half.strip(), "b32") for half in sources[0].split(","))
            self.put(target, high.astype(np.uint64) << 32 | low)
        else:
            self.put(target, self.compute(words, sources))

    def locate(self, words, address):
        register, _, offset = address.partition("+")
        places = self.get(register.strip(), "s64")[self.active] + int(offset or 0)
        if "shared" in words[1]:
            memory, places = self.shared, places & 0xFFFFFFFF
        else:
            start, memory = min(self.buffers, key=lambda held: (int(places[0]) - held[0]) % 2**64)
            places = places - start
        kind = np.dtype(TYPES[words[-1]])
        places, astray = np.divmod(places, kind.itemsize)
        assert not astray.any() and places.min() >= 0, f"a bad address in {'.'.join(words)}"
        return memory[: len(memory) - len(memory) % kind.itemsize].view(kind), places

    def compute(self, words, sources):
        (name, *modes, kind), values = words, [self.get(source, words[-1]) for source in sources]
        first, bits = values[0], 8 * values[0].itemsize
        match name:
            case "mul" | "mad" if modes == ["wide"]:
                product = first.astype(TYPES[kind[0] + "64"]) * values[1]
                return product + self.get(sources[2], kind[0] + "64") if name == "mad" else product
            case "cvt":
                first = (first.astype("u4") << 16).view("f4") if kind == "bf16" else first
                return (np.rint(first) if "rni" in modes else first).astype(TYPES[modes[-1]])
            case "setp":
                unordered = (first != first) | (values[1] != values[1])
                if modes[0] in ("nan", "num"):
                    return unordered == (modes[0] == "nan")
                return np.where(unordered, modes[0][2:] == "u", COMPARISONS[modes[0][:2]](*values))
            case "selp":
                return np.where(self.get(sources[2]) != 0, *values[:2])
            case "not":
                return first == 0 if kind == "pred" else ~first
            case "shl" | "shr":  # past the width, NumPy fills as the hardware does
                steps = np.minimum(self.get(sources[1], "u32"), bits).astype(first.dtype)
                return first << steps if name == "shl" else first >> steps
            case "shf" if modes == ["l", "wrap"]:
                return (values[1].astype(np.uint64) << 32 | first) << (values[2] & 31) >> 32
            case "shfl":
                lanes = {"bfly": self.ids ^ values[1], "idx": values[1]}[modes[1]]
                return first[self.ids & ~31 | lanes & 31]
            case "redux":
                return getattr(first.reshape(-1, 32), modes[1])(1).repeat(32)
        assert not {"hi", "sat", "cc", "NaN"} & {*modes}, f"{'.'.join(words)} is not emulated"
        return PLAIN[name](*values)

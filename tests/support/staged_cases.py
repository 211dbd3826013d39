"""Seeded families of compiles that share their leading text, compared with plain NVRTC.

usage: staged_cases.py PLAIN_CACHE_DIR FIRST_SEED FAMILIES [TOOLKIT]

It runs as a client of the daemon under test. The oracle is a direct compile; but where the result
has a process id or a file's date in it, a daemon that has no prefixes.
"""

import difflib
import itertools
import os
import random
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from support import direct

FAMILY_SIZE = 5
BULK = "// A line of a large header, of which the compiler makes nothing at all.\n" * 1000

# In all of these, @ becomes a number of the piece's own. A piece is its text, an expression that
# shows what it left behind in the compiler, and maybe name expressions.
COMMON = [
    ("#pragma pack(push, 2)\nstruct P@ { char a; long long b; };\n#pragma pack(pop)", "sizeof(P@)"),
    ("#pragma pack(push, 1)", "sizeof(Last)"),
    ('_Pragma("pack(4)")', "sizeof(Last)"),
    ("#pragma pack()", "sizeof(Last)"),
    ("#pragma nv_diag_suppress 177", "0"),
    ("#pragma nv_diagnostic push\n#pragma nv_diag_suppress 550\n#pragma nv_diagnostic pop", "0"),
    ("#define M@(a, b) ((a) * @ + \\\n (b))", "M@(p[1], __LINE__)"),
    ("enum { C@ = __COUNTER__, L@ = __LINE__ };", "C@ + L@ + __COUNTER__"),
    ("static __device__ int s@ = @;", "s@++", "&s@"),
    ("namespace { __device__ int h@ = 4; struct A@ { int x; }; }", "h@++", "&h@"),
    ("__device__ int e@(int x) { return x + @; }", "e@(*p)"),
    ("__device__ int a_rather_long_name@;", "a_rather_long_name@"),
    ("__constant__ float c@[2] = {1, @};", "c@[*p]", "&c@"),
    ("inline __device__ int f@(int x) { return [=](int y) { return x * y; }(@); }", "f@(*p)"),
    (
        "template <class F> __device__ __noinline__ int g@(F h) { assert(h()); return h(); }",
        "g@([=] { return p[1]; })",
    ),
    (
        "template <class T> __device__ __noinline__ T a@(T x) {\n"
        "    static __device__ T sum;\n    return sum += x;\n}",
        "a@(*p) + a@(1.f)",
    ),
    (
        "template <class T, int K> __global__ void t@(T *p) { *p = K; }",
        "0",
        *("t@<int, 1>", "t@<float,2>", "t@<int, 1>", "t@< int , 1 >"),
    ),
    ("namespace n@ { static __global__ void q(int *p) { *p = @; } }", "0", "n@::q"),
    ("template <class T> __device__ T w@(T x) { assert(x); return x; }", "w@(*p)"),
    ('__device__ const char *d@ = "/* \\" // #include <x>";', "d@[*p]"),
    ("/* A comment\n#include <absent.h>\n*/ // and a spliced one \\\n#include <absent.h>", "0"),
    ("#if 0\n#include <absent.h>\nit's (\n#endif", "0"),
    ("template <class X> struct U@ { X x; };", "sizeof(U@<char>)"),
]
# These should bring a doubt, or a log.
RARE = [
    ("#warning careful @", "0"),
    ('#define V@ 1\n#pragma push_macro("V@")\n#undef V@\n#define V@ 2', "V@"),
    ("#define R@ 1\n#define R@ 2", "R@"),
    ("__device__ void u@() {\n    int unused;\n}", "0"),
    ("template <class T> __device__ T z@() { T t = {1 / 0}; return t; }", "z@<int>()"),
    ("__device__ const char *b@ = __BASE_FILE__;", "b@[*p]"),
    ("#define J@(a, b) a##b\nenum { B@ = sizeof(J@(__BASE_, FILE__)) };", "B@"),
    ("__device__ const char *i@ = __FILE__;", "i@[*p]"),
    ("namespace { struct K@ { static __device__ const char *f() { return __func__; } }; }", "0"),
    ('__device__ const char *r@ = R"(\n#include <absent.h>\n)";', "r@[*p]"),
    ("#line @00", "__LINE__"),
    ('#line 7 "other@.cu"', "sizeof(__FILE__)"),
    ("%:line @0", "__LINE__"),
    ("#error stop @", "0"),
    ("int broken@ = ;", "0"),
    ('#include "absent@.h"', "0"),
    ("#pragma once", "0"),
    ('#if __has_include("k.cu")\nenum { H@ = 1 };\n#else\nenum { H@ = 2 };\n#endif', "H@"),
    ("enum { D@ = 1'000 };", "D@"),
    ("#pragma nv_exec_check_disable", "0"),
]
# These meddle with the macro N, or with the typedef X.
MEDDLING = [
    ("enum { E@ = N };", "E@"),
    ("#if N > 2\nenum { G@ = 1 };\n#else\nenum { G@ = 2 };\n#endif", "G@"),
    ("#ifndef N\n#define N 9\n#endif", "N"),
    ("#undef N\n#define N 4", "N"),
    ("#define N 4", "N"),
    ("#define Q@(x) #x\n#define S@(x) Q@(x)\nenum { O@ = sizeof(S@(N)) };", "O@"),
    ("#define Q@(x) #x\n#define S@(x) Q@(x)\nenum { O@ = sizeof(S@(X)) };", "O@"),
    ("#define Y@ (N + sizeof(X))", "Y@"),
    ('#pragma push_macro("N")', "N"),
    ("#pragma pack(N)", "sizeof(Last)"),
    (
        "template <class T> __device__ T l@(T *p) {\n    T s = 0;\n#pragma unroll N\n"
        "    for (int i = 0; i < *p; i++) s += p[i];\n    return s;\n}",
        "l@(p)",
    ),
    ("template <class T> __device__ int x@(T t) { return X(t); }", "x@(p[2] / 3.)"),
    ("#define T@(a) a##X\ntemplate <class T> __device__ int y@(T t) { return T@()(t); }", "y@(.5)"),
    ("#ifdef X\nenum { I@ = 1 };\n#else\nenum { I@ = 2 };\n#endif", "I@"),
    ("#define W@(a, b) defined a##b\n#if W@(X,)\n#pragma pack(2)\n#endif", "sizeof(Last)"),
    ("#define X Other\ntypedef char Other;", "sizeof(X)"),
    ("#define short long", "sizeof(X)"),
]
TYPES = ["float", "short", "unsigned long long", "signed char", "bool"]
NAMES = ["k.cu", "Other.cu", "a b-c.cpp", "_", "zz.c", "é.cu", "x" * 150 + ".cu", None]
OPTIONS = [[]] * 10 + [
    *(["-G"], ["-lineinfo"], ["-rdc=true"], ["-dlto"], ["-dlto", "-rdc=true"], ["-w"], ["-w"]),
    *(["-dlto", "-lineinfo"], ["-std=c++20"], ["-std=c++14"], ["-default-device"]),
    *(["-Xptxas=-v"], ["--use_fast_math"], ["-split-compile=2"]),
]
ENDINGS = ["\n"] * 6 + ["", "\r\n", "// a comment", "// spliced \\", "\\", "\n#define Z", "\n\n\n"]
BAD_ENDINGS = ["/* open", "\n#if 1\n", '"open', "namespace open {", "\n#include <absent.h>", "\x1a"]
BAD_EXPRESSIONS = ["absent", "1 +", "&absent<int>"]


@dataclass
class Text:
    lines: str = ""
    uses: list = field(default_factory=list)
    expressions: list = field(default_factory=list)

    def add(self, other):
        self.lines += other.lines
        self.uses += other.uses
        self.expressions += other.expressions


class Family:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count(1)
        self.directory = Path(f"family{seed}")
        self.directory.mkdir()
        self.headers = {}
        self.options = [f"-I{self.directory}", *self.random.choice(OPTIONS)]
        self.sweeps, self.typedefs = self.chance(0.35), self.chance(0.4)
        self.before, self.after = self.lead(), Text()
        if self.typedefs:
            for _ in range(self.random.randint(1, 2)):
                self.after.add(self.include(plainly=True))
        if self.chance(0.15):
            text, name = self.header()
            self.options.append(f"--pre-include={name}")
            self.before.add(Text("", text.uses, text.expressions))

    def chance(self, share):
        return self.random.random() < share

    def pieces(self, most, rare):
        text = Text()
        for _ in range(self.random.randint(0, most)):
            kind = RARE if self.chance(rare) else COMMON
            if (self.sweeps or self.typedefs) and self.chance(rare * 2):
                kind = MEDDLING
            number = str(next(self.numbers))
            lines, use, *names = (each.replace("@", number) for each in self.random.choice(kind))
            text.add(Text(lines + "\n", [use], names))
        return text

    def header(self):
        text, name = self.pieces(4, 0.04), f"h{next(self.numbers)}.h"
        if self.chance(0.2):
            text.add(self.include())
        guard = name[:-2].upper()
        guarded = f"#ifndef {guard}\n#define {guard}\n{text.lines}#endif"
        lines = self.random.choice([f"#pragma once\n{text.lines}", guarded, guarded + "\n"])
        lines = BULK * self.chance(0.8) + lines
        if self.chance(0.15):
            self.headers[name] = lines
        else:
            (self.directory / name).write_text(lines)
        return text, name

    def include(self, plainly=False):
        text, name = self.header()
        forms = ['#include "{}"\n', "#include <{}>\n", "  #  include <{}> // Why.\r\n"]
        if not plainly:
            forms += ["#if 1\n#include <{}>\n#endif\n", '#include <{0}>\n#include "{0}"\n']
            forms += [
                "#include \\\n<{}> /* Two\nlines. */\n",
                "#undef H\n#define H <{}>\n#include H\n",
            ]
            forms += ['extern "C++" {{\n#include <{}>\n}}\n']
        return Text(self.random.choice(forms).format(name), text.uses, text.expressions)

    def lead(self):
        text = Text()
        for _ in range(self.random.randint(not self.typedefs, 3)):
            text.add(self.pieces(2, 0.04))
            text.add(self.include())
        return text

    def case(self, turn):
        """The keywords of a compile, and whether a direct compile would give the same."""
        text, choice = Text(), self.random.choice
        text.add(self.before)
        if self.typedefs:
            names = choice([["X"], ["X", "Y"], ["W", "X"]])
            lines = "".join(f"typedef {choice(TYPES)} {name};\n" for name in names)
            text.add(Text(lines, [f"{name}(p[3]) + sizeof({name})" for name in names]))
        text.add(self.after)
        text.add(self.pieces(3, 0.06))
        if self.chance(0.1):
            text.add(self.include())

        visible = self.chance(0.75)
        uses = [*text.uses, *["N"] * self.sweeps, "sizeof(Last)", "__LINE__", str(turn)]
        body = "".join(f"    p[{i + 4}] = {use};\n" for i, use in enumerate(uses))
        if self.chance(0.3):
            body += '    printf("%s %s", __FILE__, __BASE_FILE__);\n'
        kernel = f"__global__ void k(int *p) {{\n{body}}}"
        text.lines += "struct Last { char a; long long b; };\n"
        text.lines += f'extern "C" {kernel}' if visible else f"namespace {{ {kernel} }}"
        text.lines += choice(BAD_ENDINGS if self.chance(0.04) else ENDINGS)
        if self.chance(0.04) and not self.typedefs:
            text, visible = Text(self.before.lines.rstrip("\n"), [], self.before.expressions), False

        names = [each for each in [*text.expressions, "k"] if self.chance(0.5)]
        names += [choice(BAD_EXPRESSIONS)] * self.chance(0.03)
        self.random.shuffle(names)
        name = choice(NAMES) if self.chance(0.5) else NAMES[0]
        options = self.options + choice([["-DN={}"], ["-D", "N={}"]][: 1 + turn // 4]) * self.sweeps
        case = {
            "source": text.lines,
            "name": name and str(self.directory / name),
            "options": [each.format(2**turn) for each in options],
            "headers": dict(self.headers),
            "name_expressions": names,
        }
        return case, visible and not {"-G", "-lineinfo"} & set(options)


def answer(succeeded, log, cubin=b"", ptx=b"", ltoir=b"", lowered=None):
    """Up to 12.6, a comment in the PTX counts the calls of a process's earlier compiles."""
    log = re.sub(r"Compile time = .*", "", log.partition("\0")[0])
    if not succeeded:
        return succeeded, log
    return succeeded, log, cubin, re.sub(rb"callseq \d+", b"", ptx), ltoir, lowered


def as_lines(parts):
    return [line[:200] for part in parts for line in str(part).replace("\\n", "\n").splitlines()]


def through_daemon(case, directory, toolkit):
    """None for a crash that is NVRTC's own."""
    import cubind

    os.environ["CUBIND_DIR"] = directory
    try:
        got = cubind.compile(
            **case, arch="sm_90", toolkit=toolkit, default_includes=False, real_paths=True
        )
    except cubind.CompileError as error:
        return answer(False, error.log)
    except cubind.CrashError:
        assert crashes_directly(case, toolkit)
        return None
    assert got.origin == "compiled", got.origin
    ptx = os.fsencode(got.ptx or "")
    return answer(True, got.log, got.cubin or b"", ptx, got.ltoir or b"", got.lowered_names)


def directly(case, toolkit):
    got = direct.compile_source(
        *(case["source"], case["name"], *case["options"]),
        headers=list(case["headers"].items()),
        names=case["name_expressions"],
        toolkit=toolkit,
    )
    lowered = {name: each for name, each in got.lowered.items() if each}
    return answer(got.status == 0, got.log, got.cubin, got.ptx, got.ltoir, lowered)


def crashes_directly(case, toolkit):
    """NVRTC 12.1 does, on a few of these with -lineinfo."""
    if not os.fork():
        directly(case, toolkit)
        os._exit(0)
    return os.WIFSIGNALED(os.wait()[1])


def main(plain, first, families, toolkit=None):
    staged, toolkit = os.environ["CUBIND_DIR"], toolkit and Path(toolkit)
    different = 0
    for seed in range(int(first), int(first) + int(families)):
        family = Family(seed)
        for turn in range(FAMILY_SIZE):
            case, is_direct = family.case(turn)
            got = through_daemon(case, staged, toolkit)
            if got is None:
                continue
            want = directly(case, toolkit) if is_direct else through_daemon(case, plain, toolkit)
            if got != want:
                different += 1
                print(
                    f"Seed {seed}, case {turn} differs: {case | {'headers': list(case['headers'])}}"
                )
                print(
                    *list(difflib.unified_diff(as_lines(want), as_lines(got), n=1))[:30], sep="\n"
                )
    return different != 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

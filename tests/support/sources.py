"""Sources that are large or slow to compile, or that the compiler cannot survive."""

from support.harness import kernel


def doubling_templates(depth):
    """Emits no code. Each level doubles the time, and 12 take about half a second."""
    return f"""
template <int N, class T> struct L; template <int N, class T> struct R;
template <int N, class T> struct S {{
    enum {{ v = S<N - 1, L<N, T> >::v + S<N - 1, R<N, T> >::v }};
}};
template <class T> struct S<0, T> {{ enum {{ v = 0 }}; }};
static_assert(S<{depth}, int>::v == 0, "");
"""


SLOW_START = doubling_templates(12)
ENDLESS_TEMPLATES = doubling_templates(40)
DOUBLING_MACROS = "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(40))
ENDLESS_MACROS = f"#define M0\n{DOUBLING_MACROS}M40\n"
ENDLESS_INLINES = (
    "__device__ __forceinline__ int f0(volatile int *p) { return *p; }\n"
    + "".join(
        f"__device__ __forceinline__ int f{i}(volatile int *p)"
        f" {{ return f{i - 1}(p) ^ f{i - 1}(p + 1); }}\n"
        for i in range(1, 31)
    )
    + kernel("f30(p)")
)

ARGUMENT_BOMB = "#define D(x) x x x x x x x x\n" + "D(" * 14 + "1" + ")" * 14 + "\n"
HUGE_ARRAY = "__device__ char big[1 << 30] = {1};\n" + kernel("big[*p]")
DEEP_NESTING = kernel("(" * 100_000 + "1" + ")" * 100_000)

# Enough to make a header worth a prefix, and quick to read.
BULK = "// A line of a large header, of which the compiler makes nothing at all.\n" * 4000


def filled_table(words, salt=0):
    """A short source with a large result."""
    return f"__device__ int table[{words}] = {{1}};\n" + kernel(f"table[*p] + {salt}")

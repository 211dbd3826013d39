"""torch.compile and vLLM, on the CPU."""

import re

import pytest
from support import frameworks, programs
from support.frameworks import COMPOSITE, container, expect, plain

pytestmark = [pytest.mark.long, programs.needs_plain_build]

OLDEST, NEWEST = "libraries", "torch-2.16.0"
both_releases = pytest.mark.parametrize("release", [OLDEST, NEWEST])

# Its gradient depends on a value that no file has.
OPAQUE = """
import os, torch
factor = float(os.environ["FACTOR"])

@torch.library.custom_op("mine::op", mutates_args=())
def op(x: torch.Tensor) -> torch.Tensor:
    return x + 1

op.register_fake(lambda x: torch.empty_like(x))

def backward(context, g):
    return torch.addmm(g, g, g, beta=0, alpha=factor)

op.register_autograd(backward)
"""


def step(release, *arguments):
    return frameworks.command(release, "inductor", *arguments)


def hits(done):
    """Of the outer cache and of the inner, as Inductor counts them."""
    return tuple(map(int, re.search(r"hits: (\d+) (\d+)", done.err).groups()))


def run(cache, line, **variables):
    process = programs.start(cache, line, "--only", "inductor", env=container(cache, **variables))
    return frameworks.finish(process, "inductor")


@both_releases
def test_training_in_a_new_container_runs_no_compiler(cache, release):
    line = step(release, "train")
    expected = plain(cache, line)
    assert expect("miss miss miss", cache, line, "--only", "inductor").out == expected
    compiles = cache.stats()["misses_hostcc"]
    assert sorted((e["kind"], e["name"]) for e in cache.entries() if e["kind"] != "hostcc") == [
        ("inductor", "Sequential.forward"),
        ("inductor", "Sequential.forward (backward)"),
        ("inductor-aot", "Sequential.forward"),
    ]
    env = container(cache)
    done = expect("hit hit hit", cache, line, "--only", "inductor", "--fail-on-miss", env=env)
    assert (done.out, hits(done)) == (expected, (1, 2))
    assert cache.stats()["hits_hostcc"] == compiles > 0
    assert hits(expect("", cache, line, env=env)) == (1, 2)


@pytest.mark.parametrize(
    ("release", "place"), [(OLDEST, "modules"), (NEWEST, "modules/site-packages")]
)
def test_an_edited_operator_changes_the_answer(cache, release, place):
    def answer(factor):
        cache.write(f"{place}/mine.py", COMPOSITE.format(body=f"x * {factor}"))
        done = run(cache, step(release, "operator", "mine"), PYTHONPATH=cache.work / place)
        assert done.out == f"{[[float(factor)] * 2] * 2} {[[float(factor)] * 2] * 2}\n"
        return set(done.outcomes)

    assert [answer(2), answer(3), answer(2)] == [{"miss"}, {"miss"}, {"hit"}]


@both_releases
def test_a_value_that_an_operator_reads_changes_the_answer(cache, release):
    cache.write("modules/mine.py", OPAQUE)
    for factor, outer_hits in ((2, 0), (3, 0), (2, 1)):
        done = run(cache, step(release, "operator", "mine"), FACTOR=factor)
        assert done.out.endswith(f" {[[2.0 * factor] * 2] * 2}\n")
        assert hits(done)[0] == outer_hits


def test_a_module_that_is_edited_after_its_import_is_not_trusted(cache):
    edits_itself = "\nopen(__file__, 'a').write('#')"
    cache.write("modules/mine.py", COMPOSITE.format(body="x @ x") + edits_itself)
    done = run(cache, step(OLDEST, "operator", "mine"))
    assert set(done.outcomes) == {"unsupported"} and "has changed since it was loaded" in done.lines


def test_a_program_that_is_in_no_file(cache):
    python, program, _ = step(OLDEST, "multiply")
    text = program.read_text()
    assert run(cache, [python, "-c", text, "multiply"]).outcomes == ["miss", "miss"]
    assert run(cache, [python, "-c", f"{text}#", "multiply"]).outcomes == ["miss", "miss"]
    assert run(
        cache,
        [
            python,
            "-c",
            text,
            "multiply",
        ],
    ).outcomes == ["hit", "hit"]
    piped = run(cache, ["sh", "-c", f"{python} - multiply < {program}"])
    assert set(piped.outcomes) == {"unsupported"}


def test_graphs_under_guards_that_pass_everything_stay_apart(cache):
    expect("miss", cache, step(OLDEST, "shapes", 3, "unguarded"))
    expect("hit", cache, step(OLDEST, "shapes", 3, "unguarded"))
    expect("miss", cache, step(OLDEST, "shapes", 4, "unguarded"))
    assert expect("miss miss", cache, step(OLDEST, "shapes", 3)).out == "27.0\n"
    assert expect("hit hit", cache, step(OLDEST, "shapes", 4)).out == "64.0\n"
    expect("", cache, step(OLDEST, "shapes", 4, "skip"))


def test_another_processor_misses(cache):
    line = step(OLDEST, "multiply")
    expect("miss miss", cache, line)
    with open("/proc/cpuinfo") as real:
        cache.write("cpuinfo", re.sub(r" (bmi2|asimddp)\b", "", real.read()))
    wrapper = ["unshare", "-rm", "sh", "-ec", 'mount --bind cpuinfo /proc/cpuinfo; exec "$@"', "-"]
    done = programs.start(cache, line, env=container(cache), wrapper=wrapper)
    assert frameworks.finish(done, "inductor").outcomes == ["miss", "miss"]
    assert "processor" in programs.why_missed(cache)


def test_another_python_or_gpu_misses(cache):
    first = step(OLDEST, "multiply_on", "", "H100", 132)
    expect("miss miss", cache, first)
    for other in ("t", "H100", 132), ("", "H200", 132), ("", "H100", 114):
        expect("miss miss", cache, step(OLDEST, "multiply_on", *other))
    expect("hit hit", cache, first)


@both_releases
def test_tuning_is_not_done_again(cache, release):
    assert expect("miss", cache, step(release, "timings")).out == "[0.5, inf] measured\n"
    assert expect("hit", cache, step(release, "timings")).out == "[0.5, inf] known\n"
    assert expect("miss", cache, step(release, "best_config")).out == "None\n"
    assert "'XBLOCK': 64" in expect("hit", cache, step(release, "best_config")).out
    assert cache.entries()[-1]["name"] == "triton_poi_fused_add_0 (best configuration)"


# On the CPU, PyTorch 2.11 by itself sometimes hangs with "sync".
@pytest.mark.parametrize(
    ("release", "how"), [(OLDEST, "apart"), (NEWEST, "sync"), (OLDEST, "meet"), (NEWEST, "meet")]
)
def test_a_warm_rank_and_a_cold_one_both_finish(cache, make_cache, release, how):
    def job(caches, store):
        line = step(release, "rank", cache.work / store, how)
        ranks = [
            programs.start(each, line, env=container(cache, f"home{rank}", RANK=rank))
            for rank, each in enumerate(caches)
        ]
        done = [frameworks.finish(rank, "inductor") for rank in ranks]
        assert [rank.out for rank in done] == [f"{[[8.0] * 2] * 2}\n"] * 2
        return [set(rank.outcomes) for rank in done]

    job([cache, make_cache("second")], "first")
    expected = [{"hit"}, {"miss"}] if how == "apart" else [{"unsupported"}] * 2
    assert job([cache, make_cache("new")], "again") == expected


def test_vllm_loads_its_model_until_an_operator_is_edited(cache):
    line = frameworks.command("vllm", "vllm", "mine")

    def answer(outcome, body):
        cache.write("modules/mine.py", COMPOSITE.format(body=body))
        out = expect(outcome, cache, line, "--only", "vllm").out
        return re.search(r"result: \[\[([\d.]+).*loaded: (\d)", out, re.DOTALL).groups()

    assert answer("miss", "x @ x") == ("12.0", "0")
    assert answer("hit", "x @ x") == ("12.0", "1")
    assert answer("miss", "x @ x @ x") == ("72.0", "0")

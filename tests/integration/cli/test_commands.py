"""cubinctl's commands for the store, and the usage of both programs."""

import re

import pytest
from support.harness import kernel

NAMED = "compile link run stats ls show explain verify pin rm clear doctor stop"
NAMED += " export import prewarm keygen"


def test_every_command_has_help(cache):
    overview = cache.ctl("--help").stdout
    for command in NAMED.split():
        assert re.search(rf"^  {command} ", overview, re.M)
        assert cache.ctl(command, "--help").stdout.startswith(f"usage: cubinctl {command}")
    assert cache.pid() is None


@pytest.mark.parametrize(
    ("program", "arguments", "cause"),
    [
        ("cubinctl", [], "command is missing"),
        ("cubinctl", ["frobnicate"], "frobnicate"),
        ("cubinctl", ["compile"], "no file"),
        ("cubinctl", ["compile", "k.cu", "--emit", "sass"], "sass"),
        ("cubinctl", ["compile", "k.cu", "--arch"], "--arch needs a value"),
        ("cubinctl", ["link", "a", "--arch", "80,90"], "one arch"),
        ("cubinctl", ["stats", "--xml"], "--xml"),
        ("cubinctl", ["stats", "--json", "--prometheus"], "do not go together"),
        ("cubinctl", ["stats", "--watch", "--zero"], "does not go with --zero"),
        ("cubinctl", ["stats", "--watch", "--interval", "soon"], '"soon"'),
        ("cubinctl", ["stats", "--interval", "1"], "goes with --watch"),
        ("cubinctl", ["ls", "--sort", "hit"], 'name or arch, not "hit" (did you mean hits?)'),
        ("cubinctl", ["ls", "--kind", "ptx"], "compile, link, link-step"),
        ("cubinctl", ["ls", "--limit", "0"], "--limit takes a number above zero"),
        ("cubinctl", ["ls", "--min-size", "big"], "--min-size takes a size"),
        ("cubinctl", ["ls", "--arch", "hopper"], "hopper"),
        ("cubinctl", ["show"], "name one entry"),
        ("cubinctl", ["show", "ab", "--extract", "sass"], "cubin, ptx"),
        ("cubinctl", ["show", "ab", "-o", "out"], "goes with --extract"),
        ("cubinctl", ["explain", "--last", "-1"], "--last takes a number"),
        ("cubinctl", ["verify", "--sample", "3"], "goes with --recompile"),
        ("cubinctl", ["rm"], "missing"),
        ("cubinctl", ["clear", "all"], "all"),
        (
            "cubind",
            ["--max-size", "lots"],
            '--max-size takes a size such as 500m, 10G or 10GiB, above zero, not "lots"',
        ),
        ("cubind", ["--workers", "0"], "--workers"),
        ("cubind", ["--compile-timeout", "-1"], "--compile-timeout"),
        ("cubind", ["--frobnicate"], "--frobnicate"),
    ],
)
def test_wrong_usage(cache, program, arguments, cause):
    assert cause in cache.run([cache.bin / program, *arguments], status=2).stderr


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("sats", "unknown command sats (did you mean stats?)"),
        ("help explian", "unknown command explian (did you mean explain?)"),
        ("list", "unknown command list (did you mean ls?)"),
        ("--verison", "unknown command --verison (did you mean --version?)"),
        ("frobnicate", "unknown command frobnicate"),
        ("stats --jsno", "unknown option --jsno (did you mean --json?)"),
        ("stats --zero -json", "unknown option -json (did you mean --json?)"),
        ("stats --json=yes", "--json takes no value"),
        ("stats -x", "unknown option -x"),
        ("compile k.cu --acrh=90", "unknown option --acrh (did you mean --arch?)"),
        ("compile k.cu --no", "--no could be --no-cache or --no-default-includes"),
        ("export f -arch 90", "unknown option -arch (did you mean --arch?)"),
        ("run --sumary -- true", "unknown option --sumary (did you mean --summary?)"),
    ],
)
def test_a_slip_gets_a_suggestion(cache, typed, said):
    assert cache.ctl(*typed.split(), status=2).stderr.splitlines()[0] == f"cubinctl: {said}"


def test_a_flag_overrides_its_variable(cache):
    cache.start("--workers", "3", env={"CUBIND_WORKERS": "5", "CUBIND_MAX_SIZE": "1m"})
    assert cache.counts("workers", "max_bytes") == (3, 1 << 20)


def test_ls_show_rm_and_clear(cache):
    for name in "abc":
        cache.write(f"{name}.cu", '#include "v.h"\n#warning mind\n' + kernel("V"))
    cache.write("v.h", "#define V 1\n")
    for name in "abca":
        cache.compile(f"{name}.cu", "-DSOME=thing")
    a, b, c = cache.entries()
    assert [(e["name"], e["arch"], e["hits"]) for e in (a, b)] == [
        ("a.cu", "sm_90", 1),
        ("b.cu", "sm_90", 0),
    ]
    assert cache.stats()["bytes"] == a["bytes"] + b["bytes"] + c["bytes"]
    short = cache.ctl("ls").stdout.splitlines()[1].split()[0]
    shown = cache.ctl("show", short).stdout
    assert all(word in shown for word in (a["id"], "-DSOME=thing", "v.h", "#warning mind"))

    for wrong in ("f" * 64, "not-hex"):
        assert wrong in cache.ctl("rm", short, wrong, status=1).stderr
    assert len(cache.entries()) == 3
    cache.ctl("rm", short, a["id"])
    assert [cache.compile(f"{n}.cu", "-DSOME=thing")[1] for n in "ab"] == ["compiled", "cache"]

    cache.ctl("clear")
    assert cache.counts("entries", "bytes", "hits") == (0, 0, 2)
    assert cache.compile("b.cu", "-DSOME=thing")[1] == "compiled"
    cache.stop()
    assert cache.counts("entries", "hits", "misses", "corrupt") == (1, 2, 5, 0)
    cache.ctl("stats", "--zero")
    cache.stop()
    assert cache.counts("entries", "hits", "misses") == (1, 0, 0)


def test_users_text_stays_text(make_cache):
    cache = make_cache('dir "\x1b[31m\n')
    name = "'); DROP TABLE entries;-- \"\\\x1b[2J\n%s\udce9.cu"
    cache.write(name, "#warning \x1b]0;title\x07\n" + kernel(1))
    outputs = [cache.ctl("compile", name, "--arch", "90", "-v").stderr]
    (entry,) = cache.entries()
    assert entry["name"] == name.replace("\udce9", "\ufffd")
    assert cache.stats()["dir"] == str(cache.dir)
    for command in (["ls"], ["show", entry["id"]], ["explain"], ["stats"], ["doctor"]):
        outputs.append(cache.ctl(*command).stdout)
    outputs.append((cache.dir / "log").read_text())
    assert all("\\x1b" in text and "\x1b" not in text and "\x07" not in text for text in outputs)
    assert "dir " not in cache.ctl("stats", "--prometheus").stdout

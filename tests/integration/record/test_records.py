"""Writing and listing records, and settings that would be lost without a word."""

import json

from support.harness import CUBINCTL, kernel, wait_until
from support.remotes import kernels, origins
from support.servers import HOST
from support.sharing import compile_command, keygen, record, source


def names_in(cache, file, *flags):
    return [each["name"] for each in json.loads(cache.ctl("ls", file, "--json", *flags).stdout)]


def appending(cache, *lines):
    script = ["sh", "-ec", "\n".join(lines)]
    return cache.popen([CUBINCTL, "run", "--record", "app.record", "--append", "--", *script])


def test_ranks_append_at_once(cache, make_cache):
    names = kernels(cache, 9)
    barrier = "touch done$$; while [ $(ls done* | wc -l) != 8 ]; do sleep 0.01; done"
    commands = [compile_command(names[0], own, "--arch", "90") for own in names[1:]]
    ranks = [appending(cache, command, barrier) for command in commands]
    assert [(rank.communicate()[1], rank.returncode) for rank in ranks] == [("", 0)] * 8
    assert sorted(names_in(cache, "app.record")) == names
    assert [path.name for path in cache.work.glob("app.record*")] == ["app.record"]
    (cache.work / "h.h").unlink()
    assert "9 built" in make_cache("other").ctl("prewarm", "app.record").stdout


def test_an_appended_link_follows_a_compile_that_was_recorded_before(cache, make_cache):
    source(cache, "a.cu", kernel(1))
    source(cache, "b.cu", kernel(2, "other"))

    def build(arch):
        steps = [
            compile_command(f"{n}.cu", "--arch", arch, "-o", f"{n}.cubin", "--", "-rdc=true")
            for n in "ab"
        ]
        return [*steps, f"{CUBINCTL} link a.cubin b.cubin --arch {arch} -o out"]

    record(cache, "app.record", build(90)[0])
    assert appending(cache, *build(90)).wait() == 0
    assert len(names_in(cache, "app.record")) == 3
    other = make_cache("other")
    other.ctl("prewarm", "app.record", "--arch", "80")
    other.ctl("run", "--fail-on-miss", "--", "sh", "-ec", "\n".join(build(80)))


def test_appending_to_something_else_is_refused_before_the_run(cache):
    cache.write("app.record", "my notes")
    rank = appending(cache, "touch ran")
    assert "is not a cubind record" in rank.communicate()[1] and rank.returncode == 1
    assert not (cache.work / "ran").exists()


def test_replacing_what_another_run_has_just_written_is_said(cache):
    first, second = (compile_command(name, "--arch", "90") for name in kernels(cache, 2))
    script = f"{first}; {CUBINCTL} run --record app.record -- {second}"
    assert "--append" in cache.ctl("run", "--record", "app.record", "--", "sh", "-c", script).stderr


def test_a_run_with_no_compile_leaves_a_record_as_it_was(cache):
    assert "is empty" in cache.ctl("run", "--record", "app.record", "--", "true").stderr
    good = record(cache, "app.record", compile_command(*kernels(cache, 1), "--arch", "90"))
    before = good.read_bytes()
    assert "left as it was" in cache.ctl("run", "--record", "app.record", "--", "true").stderr
    assert good.read_bytes() == before


def test_a_killed_runs_spool_is_read_as_a_record(cache, make_cache):
    script = compile_command(*kernels(cache, 2), "--arch", "90") + "; kill -KILL $PPID"
    cache.ctl("run", "--record", "app.record", "--", "sh", "-c", script, status=-9)
    (spool,) = cache.work.glob("app.record.spool-*")
    assert sorted(names_in(cache, spool)) == ["k0.cu", "k1.cu"]
    other = make_cache("other")
    assert "2 built" in other.ctl("prewarm", spool).stdout
    assert other.ctl("export", "out", "--record", spool).stdout.startswith("2 entries")
    assert "no recorded request" in cache.ctl("prewarm", ".", status=1).stderr


def test_a_record_that_cannot_be_written_leaves_its_spool(cache):
    script = compile_command(*kernels(cache, 1), "--arch", "90") + "; mkdir app.record"
    said = cache.ctl("run", "--record", "app.record", "--", "sh", "-c", script, status=1).stderr
    (spool,) = cache.work.glob("app.record.spool-*")
    assert spool.name in said and names_in(cache, spool) == ["k0.cu"]


def test_ls_lists_a_record_and_a_bundle(cache, make_cache):
    cache.start(*keygen(cache, "key")[0])
    source(cache, "esc\x1b.cu", kernel(1))
    lines = [
        compile_command(name, "--arch", arch)
        for name, arch in (("esc\x1b.cu", 80), (*kernels(cache, 1), 90))
    ]
    record(cache, "app.record", *lines)
    cache.ctl("export", "app.bundle")
    other = make_cache("other")
    for file in "app.record", "app.bundle":
        assert names_in(other, file, "-r") == ["k0.cu", "esc\x1b.cu"]
        assert names_in(other, file, "--arch", "90") == ["k0.cu"]
        assert "esc\\x1b.cu" in other.ctl("ls", file).stdout
    bundled = json.loads(other.ctl("ls", "app.bundle", "--json").stdout)
    assert [each["id"] for each in bundled] == [each["id"] for each in cache.entries()]
    assert len(bundled[0]["signer"]) == 64 and not other.entries()
    assert "is not a cubind record" in other.ctl("ls", "k0.cu", status=1).stderr


def test_a_daemon_on_demand_goes_on_without_a_missing_bundle(make_cache):
    cache = make_cache(CUBIND_BUNDLE="absent.bundle")
    assert "absent.bundle, which cannot be read" in cache.ctl("run", "--", "true").stderr
    assert origins(cache, kernels(cache, 1) * 2) == ["compiled", "cache"]
    assert "going on without that bundle" in wait_until((cache.dir / "log").read_text)
    assert "absent.bundle is not in use" in cache.ctl("doctor", status=1).stdout


def test_run_and_doctor_name_the_settings_that_a_running_daemon_ignores(cache):
    cache.compile(cache.write("k.cu", kernel(1)))
    cache.ctl("export", "app.bundle")
    env = {"CUBIND_BUNDLE": "app.bundle", "CUBIND_REMOTE": f"redis://:hunter2@{HOST}:1/"}
    for said in (
        cache.ctl("run", "--", "true", env=env).stderr,
        cache.ctl("doctor", env=env, status=1).stdout,
    ):
        assert "CUBIND_BUNDLE is ignored" in said and "CUBIND_REMOTE is ignored" in said
        assert "hunter2" not in said
    cache.stop()
    assert cache.ctl("run", "--", CUBINCTL, "stats", env=env).stderr == ""
    assert cache.ctl("run", "--", "true", env=env).stderr == ""

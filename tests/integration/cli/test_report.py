"""`cubinctl report`, and the time that it and `--summary` claim."""

import json
import os

import pytest
from support import dropin, services
from support.harness import CUBINCTL, kernel
from support.isolation import as_user
from support.programs import host_command
from support.run_logs import COMPILED, EPOCH, HIT, PASSED, REMOTE, event, write_log
from support.sharing import compile_command


def report(cache, *flags, **options):
    return json.loads(cache.ctl("report", "--json", *flags, **options).stdout)


@pytest.mark.parametrize("how", ["run", "env"])
def test_a_cold_start_and_a_warm_one(cache, how):
    wrapper = None if how == "run" else ["sh", "-c", f'eval "$({CUBINCTL} env)" && exec "$@"', "sh"]
    services.write_header(cache, 1)
    services.run(cache, 1, 2, wrapper=wrapper)
    cold = report(cache)
    assert (cold["hit"], cold["compiled"], cold["next_step"] in ("share", "none")) == (0, 2, True)
    assert [each["compiler"] for each in cold["compilers"]] == ["nvrtc"]
    assert {each["name"] for each in cold["slowest"]} == {"kernel_1", "kernel_2"}
    assert cold["waited_microseconds"] == sum(
        each["waited_microseconds"] for each in cold["slowest"]
    )
    assert "first_sight" in {each["reason"] for each in cold["reasons"]}

    services.run(cache, 1, 2, wrapper=wrapper)
    warm = report(cache)
    assert (warm["hit"], warm["compiled"], warm["next_step"], warm["reasons"]) == (2, 0, "none", [])
    assert warm["service"] == cold["service"]

    services.write_header(cache, 2)
    services.run(cache, 1, wrapper=wrapper)
    text = cache.ctl("report").stdout
    assert "1 compiled (file_changed): include/h.h changed" in text and "kernel_1" in text


def test_what_passed_through_is_timed_with_no_daemon(cache):
    services.write_header(cache, 1)
    services.run(cache, 1, env={"CUBIND_DAEMON": "/bin/false"})
    found = report(cache)
    (reason,) = found["reasons"]
    assert (reason["outcome"], reason["reason"]) == ("passed", "no_daemon")
    assert "did not start" in reason["example"] and found["waited_microseconds"] > 1000
    assert not cache.pid()


def test_a_named_service_and_one_that_is_unknown(cache):
    assert "no run is on record" in cache.ctl("report", status=1).stderr
    cache.write("k.cu", kernel(1))
    line = compile_command("k.cu", "--arch=90", "-o", "out")
    dropin.run(cache, ["sh", "-c", line], "--service", "a b/\x1b")
    dropin.run(cache, ["true"])
    assert "No compile was seen" in cache.ctl("report").stdout
    assert report(cache, "--service", "a b/\x1b")["compiled"] == 1
    assert "a b/\\x1b" in cache.ctl("report", env={"CUBIND_SERVICE": "a b/\x1b"}).stdout
    assert "no run of the service x" in cache.ctl("report", "--service", "x", status=1).stderr


def test_a_builds_commands_are_one_run(cache):
    cache.write("m.c", "int f(void) { return 1; }\n")
    lines = [
        " ".join(map(str, [CUBINCTL, "/usr/bin/gcc", *host_command(f"-DN={n}")[1:]]))
        for n in (1, 2)
    ]
    cache.run(
        ["sh", "-ec", "\n".join(lines)], env={"CUBIND_ANY_COMPILE": 1}, start_new_session=True
    )
    found = report(cache)
    assert (found["service"], found["compiled"] + found["passed"]) == ("build", 2)


@pytest.mark.parametrize(
    ("events", "waited", "saved"),
    [
        # One after another, in one process and in several.
        ([event(HIT, t, 1, 11) for t in (0, 2)], 2, 20),
        ([event(HIT, t, 1, 11, pid=t, born=t) for t in (1, 3)], 2, 20),
        # Ranks that start together, and ask at the same time or not.
        ([event(COMPILED, 5, 10, 10, pid=rank) for rank in range(8)], 10, 0),
        ([event(HIT, 2 * rank + 1, 1, 11, pid=rank) for rank in range(8)], 8, 10),
        # A build with two jobs at a time.
        ([event(HIT, n / 2, 1, 11, pid=n, born=n / 2) for n in range(6)], 3.5, 30),
        # Nobody waits for the work ahead.
        ([event(COMPILED, 0, 9, 9, ahead=2), event(HIT, 9, 1, 1, pid=2)], 1, 0),
    ],
)
def test_time_side_by_side_counts_once(cache, events, waited, saved):
    write_log(cache, *events)
    found = report(cache)
    assert (found["waited_microseconds"], found["saved_microseconds"]) == (
        waited * 1e6,
        saved * 1e6,
    )
    cache.write("events", b"".join(events))
    summary = dropin.run(cache, ["sh", "-c", 'cat events >> "$CUBIND_TALLY"']).stderr
    assert f"; {saved}.00 s saved" in summary


def test_ranks_that_were_started_apart_are_one_run(cache):
    write_log(cache, event(HIT, 1, 1), name="earlier")
    write_log(cache, event(HIT, 11, 1, run=10), event(HIT, 0, 1)[:-9], name="rank0")
    write_log(cache, event(HIT, 11, 1, run=10.5, pid=2), name="rank1")
    write_log(cache, event(HIT, 11, 1, run=10.2, service="other"), name="other")
    found = report(cache)
    assert (found["hit"], found["started"], found["waited_microseconds"]) == (2, EPOCH + 10, 1e6)


@pytest.mark.parametrize(
    ("events", "step", "seconds"),
    [
        ([event(REMOTE, 0, 3), event(COMPILED, 3, 2)], "fetch_ahead", 3),
        ([event(REMOTE, 0, 3), event(COMPILED, 3, 2), event(COMPILED, 5, 2)], "share", 4),
        ([event(HIT, 0, 9), event(PASSED, 9, 2, bypass=2)], "fix_daemon", 2),
        ([event(PASSED, 0, 2, bypass=5)], "remove_cause", 2),
        ([event(HIT, 0, 9), event(COMPILED, 9, 0.01)], "none", 0),
    ],
)
def test_the_next_step_is_the_one_that_saves_most(cache, events, step, seconds):
    write_log(cache, *events)
    found = report(cache)
    assert (found["next_step"], found["next_step_microseconds"]) == (step, seconds * 1e6)


def test_names_stay_text(cache):
    name = '"\\\x1b[2J\n\udcff</script>'
    write_log(cache, event(HIT, 0, 1, name=name))
    assert "\x1b" not in cache.ctl("report", "--trace", "t.json").stdout
    shown = name.replace("\udcff", "\ufffd")
    assert report(cache)["slowest"][0]["name"] == shown
    assert json.loads((cache.work / "t.json").read_text())["traceEvents"][-1]["name"] == shown


def test_only_the_latest_logs_are_kept(cache):
    for number in range(300):
        write_log(cache, event(HIT, 0, 1), name=str(number))
        os.utime(cache.dir / "runs" / str(number), (number, number))
    dropin.run(cache, ["true"])
    kept = {path.name for path in (cache.dir / "runs").iterdir()}
    assert len(kept) == 200 and "299" in kept and "100" not in kept


def test_on_a_system_daemon_a_user_sees_only_their_own(system):
    system.serve()
    system.write("k.cu", kernel(1))
    homes = {uid: {"CUBIND_DIR": system.work / str(uid)} for uid in (1001, 1002)}
    system.compile("k.cu", env={**homes[1001], "CUBIND_RUN": "1:1:0:mine"}, **as_user(1001))
    assert report(system, env=homes[1001], **as_user(1001))["compiled"] == 1
    for env in homes.values():
        assert "no run" in system.ctl("report", env=env, status=1, **as_user(1002)).stderr

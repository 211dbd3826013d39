"""`cubinctl run` as a job's command: it says what cannot work, and waits for uploads."""

import os
import re
import signal

import pytest
from support import dropin
from support.harness import CUBINCTL, children, kernel, wait_until
from support.isolation import need_root
from support.sharing import compile_command


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("CUBIND_DIR", "/proc/cubind", "cannot create /proc/cubind"),
        ("CUBIND_SOCKET", "absent", "absent"),
        ("CUBIND_DAEMON", "./absent", "cannot run"),
        ("CUBIND_MAX_SIZE", "lots", "CUBIND_MAX_SIZE"),
        ("CUBIND_TRUST_KEY", "absent.pub", "cannot read the key"),
        ("CUBIND_REMOTE", "ftp://127.0.0.1", "cannot use the remote"),
    ],
)
def test_one_line_says_why_nothing_is_cached(cache, variable, value, cause):
    env = {**dropin.variables(cache), variable: value}
    done = cache.ctl("run", "--", "sh", "-c", "echo out; exit 3", env=env, status=3)
    (line,) = done.stderr.splitlines()
    assert "nothing will be cached" in line and cause in line and done.stdout == "out\n"
    assert not cache.ctl("run", "--", "true", env={**env, "CUBIND_DISABLE": 1}).stderr.count(
        "cached"
    )


def test_a_cache_that_can_be_used_is_not_mentioned_or_started(cache):
    assert cache.ctl("run", "--", "true", env=dropin.variables(cache)).stderr == ""
    assert not cache.pid()


@pytest.fixture
def job(cache, remote, keys):
    """Starts a compile as a container's only command. All of the container ends with it."""
    need_root()
    cache.write("k.cu", kernel(1))

    def start(then="exit 3", **more):
        env = {"CUBIND_REMOTE": remote.url, "CUBIND_SIGN_KEY": keys[0][1], **more}
        env.update(dropin.variables(cache), CUBIND_REMOTE_TIMEOUT=60)
        script = f"{compile_command('k.cu', '--arch=90', '-o', 'out')}; {then}"
        container = ["unshare", "--pid", "--mount-proc", "--kill-child"]
        return cache.popen([*container, CUBINCTL, "run", "--", "sh", "-c", script], env=env)

    return start


def finish(process):
    errors = process.communicate(timeout=100)[1]
    assert process.returncode == 3, errors
    return errors


def test_a_short_job_uploads_before_it_ends(job, remote):
    remote.relay.mode = "slow"
    assert re.fullmatch(r"cubind: waited [\d.]+ s for uploads to the remote\n", finish(job()))
    assert len(remote.objects.names()) == 2  # the kernel and the manifest


def test_the_wait_is_bounded(job, remote):
    remote.relay.mode = "stall"
    assert "2 entries are still to be uploaded; CUBIND_UPLOAD_WAIT" in finish(
        job(CUBIND_UPLOAD_WAIT=0.3)
    )


def test_a_remote_that_is_down_is_not_waited_for(job, remote):
    remote.relay.mode = "reset"
    assert "does not take uploads" in finish(job(CUBIND_UPLOAD_WAIT="1h"))


def test_after_sigterm_the_wait_counts_from_the_signal(job, remote, cache):
    remote.relay.mode = "stall"
    then = "trap 'sleep 1; exit 3' TERM; touch ready; while :; do sleep 0.02; done"
    process = job(then, CUBIND_UPLOAD_WAIT=1)
    wait_until((cache.work / "ready").exists)
    os.kill(children(process.pid)[0], signal.SIGTERM)
    assert "after 0.0 s, 2 entries" in finish(process)

"""Ray's workers, in each of the ways that docs/serving.md gives them cubind."""

import pytest
from support import frameworks, programs
from support.harness import CUBINCTL, ROOT
from support.isolation import need_root

pytestmark = [pytest.mark.long, programs.needs_plain_build]

# Ray can reach nothing but loopback, and every process of it ends with the script.
NODE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec"]
SCRIPT = """
ip link set lo up
mount -t tmpfs none /mnt
"$RAY_BIN/ray" get-auth-token --generate >/dev/null
head() {{
    "$@" "$RAY_BIN/ray" start --head --node-ip-address 127.0.0.1 --num-cpus 1 \
        --include-dashboard false --disable-usage-stats --object-store-memory 104857600 >&2
}}
{}
"$CTL" stop >&2
"""
JOB = '"$RAY_BIN/python" "$PROGRAM"'
WAYS = {
    "own cluster": f'"$CTL" run -- {JOB} local "$PTXAS"',
    "node under run": f'head "$CTL" run --; {JOB} auto "$PTXAS"',
    "node under env": f'(eval "$("$CTL" env)"; head); {JOB} auto "$PTXAS"',
    "runtime_env": f'head; {JOB} auto "$PTXAS" $("$CTL" env --format plain)',
}


def on_new_node(cache, commands):
    """What the job prints, and what became of each compile."""
    log = cache.write("log", "")
    env = frameworks.container(
        cache,
        PYTHONPATH=ROOT / "tests",
        RAY_BIN=frameworks.python("ray").parent,
        RAY_TMPDIR="/mnt",
        RAY_USAGE_STATS_ENABLED=0,
        PROGRAM=frameworks.SOURCES / "ray_program.py",
        PTXAS=programs.tool("ptxas"),
        CTL=CUBINCTL,
        CUBIND_LOG=log,
    )
    done = cache.run([*NODE, SCRIPT.format(commands)], env=env, timeout=300)
    return done.stdout, [what for what, _ in programs.OUTCOME.findall(log.read_text())]


def test_workers_get_what_they_would_compile(cache):
    need_root()
    plain, outcomes = on_new_node(cache, f'{JOB} local "$PTXAS"')
    assert (len(plain.split()), outcomes) == (2, [])
    for index, (way, commands) in enumerate(WAYS.items()):
        assert on_new_node(cache, commands) == (plain, ["hit" if index else "miss"] * 4), way


def test_a_driver_passes_nothing_to_a_cluster_that_is_running(cache):
    need_root()
    printed, outcomes = on_new_node(cache, f'head; "$CTL" run -- {JOB} auto "$PTXAS"')
    assert (len(printed.split()), outcomes) == (2, [])

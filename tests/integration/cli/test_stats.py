"""cubinctl stats, in each of its forms."""

import contextlib
import json
import re
import sqlite3
import subprocess

import pytest
from support.harness import kernel, wait_until
from support.needs import need_program
from support.terminal import on_terminal


@pytest.fixture
def used(cache):
    """After three hits, two misses and a pass-through."""
    cache.write("k.cu", kernel("N"))
    for value in (1, 1, 1, 2, 2):
        cache.compile("k.cu", f"-DN={value}")
    assert cache.compile("k.cu", "-DN=1", env={"NV_NVVM_VERSION": "nvvm70"})[1] == "in-process"
    wait_until(lambda: cache.counts("bypassed", "missed_option") == (1, 1))
    return cache


def lines_of(text):
    return dict(re.findall(r"^( *\S+(?: \S+)?) {2,}(.*)", text, re.M))


def metrics_of(cache):
    text = cache.ctl("stats", "--prometheus").stdout
    check = [need_program("promtool"), "check", "metrics"]
    done = subprocess.run(check, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "See cubind's manual" not in text, "a metric lacks its description"
    return {name: float(value) for name, value in re.findall(r"^cubind_(\S+) (.*)", text, re.M)}


def test_for_people(used):
    lines = lines_of(used.ctl("stats").stdout)
    assert lines["hit rate"] == "60.0% (3 of 5)"
    assert re.fullmatch(r"[\d.]+ KiB of 10 GiB \(0%\)", lines["size"])
    assert lines["queue"].startswith("0 running, 0 waiting")
    counted = ["hits", "misses", "  first sight", "  option", "passed through", "  environment"]
    assert [lines[name] for name in counted] == ["3", "2", "1", "1", "1", "1"]
    number, unit = lines["time saved"].split()
    micros = float(number) * {"ms": 1e3, "s": 1e6}[unit]
    assert micros == pytest.approx(used.stats()["saved_microseconds"], rel=0.06)
    assert "evictions" not in lines


def test_prometheus_has_the_numbers_of_json(used):
    stats, metrics = used.stats(), metrics_of(used)
    for name in ("hits", "misses", "compiles", "bypassed", "evictions"):
        assert metrics[f"{name}_total"] == stats[name]
    assert (metrics["entries"], metrics["bytes"]) == (2, stats["bytes"])
    assert round(metrics["saved_seconds_total"] * 1e6) == stats["saved_microseconds"]
    assert metrics['misses_by_reason_total{reason="option"}'] == 1
    assert metrics['bypassed_by_reason_total{reason="environment"}'] == 1
    assert (metrics["hit_latency_seconds_count"], metrics["miss_latency_seconds_count"]) == (3, 2)


def test_percentiles_of_a_known_histogram(cache):
    assert cache.counts("hit_p50_microseconds", "miss_p99_microseconds") == (0, 0)
    cache.stop()
    known = {"hit_latency_40": 50, "hit_latency_1024": 48, "hit_latency_1280": 2}
    with contextlib.closing(sqlite3.connect(cache.dir / "store.db")) as db, db:
        db.executemany("REPLACE INTO counters VALUES (?, ?)", known.items())
    assert cache.counts(*(f"hit_p{p}_microseconds" for p in (50, 90, 99))) == (40, 1024, 1280)
    shown = lines_of(cache.ctl("stats").stdout)
    assert shown["hit latency"] == "p50 40 us, p90 1.0 ms, p99 1.3 ms"
    metrics = metrics_of(cache)
    limits = ["0.000032", "0.000064", "0.001024", "0.002048", "+Inf"]
    counts = [metrics[f'hit_latency_seconds_bucket{{le="{limit}"}}'] for limit in limits]
    assert counts == [0, 50, 98, 100, 100]
    cache.ctl("stats", "--zero")
    assert cache.counts("hit_p99_microseconds") == (0,)


def test_watch_follows_the_daemon_and_starts_no_other(cache):
    command = [cache.bin / "cubinctl", "stats", "--json", "--watch", "--interval", "20ms"]
    watcher = cache.popen(command)
    first = json.loads(watcher.stdout.readline())
    assert first["misses"] == 0
    cache.ctl("stop")
    assert "waiting for it" in watcher.stderr.readline()
    assert cache.pid() is None
    cache.write("k.cu", kernel(1))
    cache.compile("k.cu")
    later = next(stats for stats in map(json.loads, watcher.stdout) if stats["misses"])
    assert later["pid"] != first["pid"]
    watcher.terminate()
    watcher.communicate()


def test_only_a_terminal_gets_colour_and_is_redrawn(cache):
    assert "\x1b" not in cache.ctl("stats", env={"TERM": "xterm"}).stdout
    assert "\x1b[1mhit rate" in on_terminal(cache, "stats")
    assert "\x1b" not in on_terminal(cache, "stats", NO_COLOR="1")
    watch = ["stats", "--watch", "--interval", "10ms"]

    def thrice(text):
        return text.count("hit rate") >= 3

    assert on_terminal(cache, *watch, until=thrice).count("\x1b[H\x1b[J") >= 3
    assert "\x1b" not in on_terminal(cache, *watch, until=thrice, TERM="dumb")

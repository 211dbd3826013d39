"""cubinctl metrics, and the alert rules for what it serves."""

import contextlib
import http.client
import json
import re

import pytest
from support.harness import CUBINCTL, CUDA12, ROOT, kernel, wait_until
from support.needs import need, need_program
from support.servers import HOST, free_ports, scrape
from support.sharing import source

RULES = ROOT / "prometheus/alerts.yml"


def test_it_serves_the_figures_and_outlasts_the_daemon(cache):
    (port,) = free_ports(1)
    server = cache.popen([CUBINCTL, "metrics", "--listen", f"{HOST}:{port}"])
    assert wait_until(lambda: scrape(port)).endswith("cubind_up 0\n") and not cache.pid()

    cache.compile(source(cache, "k.cu", kernel(1)))
    text = scrape(port)
    assert "\ncubind_up 1\n" in text and "\ncubind_misses_total 1\n" in text
    assert f'cubind_build_info{{version="{cache.stats()["version"]}"}} 1' in text
    with open(cache.write("metrics", text)) as scraped:
        cache.run([need_program("promtool"), "check", "metrics"], stdin=scraped)
    assert set(re.findall(r"cubind_\w+", RULES.read_text())) <= set(re.findall(r"cubind_\w+", text))

    for method, path, status in ("GET", "/", 404), ("POST", "/metrics", 405):
        with contextlib.closing(http.client.HTTPConnection(HOST, port)) as connection:
            connection.request(method, path)
            assert connection.getresponse().status == status
    assert "in use" in cache.ctl("metrics", "--listen", f"{HOST}:{port}", status=1).stderr
    cache.stop()
    assert scrape(port).endswith("cubind_up 0\n")
    server.terminate()
    assert server.wait() == 0


@pytest.mark.parametrize("address", ["9464", HOST, f"{HOST}:99999", f"{HOST}:1/path"])
def test_a_bad_address(cache, address):
    assert "HOST:PORT" in cache.ctl("metrics", "--listen", address, status=2).stderr


HEALTHY = {"up": "1x30", "remote_configured": "1x30", "remote_up": "1x30", "store_open": "1x30"}
HEALTHY |= {
    f"{name}_total": "3x30"
    for name in ("remote_refused", "bundle_refused", "toolkit_missing", "store_errors")
}
SICK = [
    (None, {}),
    (None, {"remote_configured": "0x30", "remote_up": "0x30"}),
    (None, {"remote_up": "1x25 0x4", "up": "1x27 0x2"}),
    ("CubindDown", {"up": "0x30"}),
    ("CubindRemoteDown", {"remote_up": "0x30"}),
    ("CubindEntriesRefused", {"bundle_refused_total": "0+1x30"}),
    ("CubindEntriesRefused", {"remote_refused_total": "0+1x30"}),
    ("CubindToolkitMissing", {"toolkit_missing_total": "0+1x30"}),
    ("CubindStoreFailing", {"store_open": "0x30"}),
    ("CubindStoreFailing", {"store_errors_total": "0+1x30"}),
]


def test_each_alert_fires_for_its_cause_alone(cache):
    def case(alert, changes):
        series = [
            {"series": f'cubind_{name}{{instance="node"}}', "values": values}
            for name, values in (HEALTHY | changes).items()
        ]
        firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "30m"}
        firing["exp_samples"] = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] * bool(alert)
        return {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}

    assert {alert for alert, _ in SICK} == {None, *re.findall(r"alert: (\w+)", RULES.read_text())}
    tests = {"rule_files": [str(RULES)], "tests": [case(*each) for each in SICK]}
    cache.run(
        [need_program("promtool"), "test", "rules", cache.write("tests.yml", json.dumps(tests))]
    )


def test_clients_that_leave_for_want_of_their_toolkit_are_counted_and_logged(system, cache):
    need(CUDA12.is_dir(), "the wheels of CUDA 12")
    system.serve()
    for value in range(2):
        system.write("k.cu", kernel(value))
        system.compile("k.cu", flags=["--toolkit", CUDA12], env={"CUBIND_DIR": cache.dir})
    assert system.stats()["toolkit_missing"] == 2
    (line,) = [each for each in system.log.read_text().splitlines() if "compiles elsewhere" in each]
    assert re.search(r"libnvrtc.so.12 \(nvrtc:[0-9a-f:]+\)", line)
    assert "want of their toolkit: 2" in system.ctl("doctor", status=None).stdout

"""Perfetto's own trace processor reads what `cubinctl report --trace` writes."""

import json

import pytest
from support import frameworks, services
from support.needs import need_program
from support.run_logs import COMPILED, HIT, REMOTE, event, write_log

pytestmark = pytest.mark.long

SLICES = """
select process.name as process, pid, category, slice.name as name, ts / 1e9 as at, dur / 1e9 as took
from slice join thread_track on track_id = thread_track.id
join thread using (utid) join process using (upid) where slice.name != 'start' order by ts"""


def slices(cache):
    def query(sql):
        return json.loads(
            cache.run(frameworks.command("perfetto", "perfetto", "t.json", sql)).stdout
        )

    need_program("node")
    cache.ctl("report", "--trace", "t.json")
    assert query("select name from stats where severity != 'info' and value > 0") == []
    return query(SLICES)


def test_each_process_and_the_work_ahead_has_a_track(cache):
    overlapping = [event(COMPILED, 1, 4, pid=7, name='a "graph"'), event(HIT, 3, 4, pid=7)]
    write_log(cache, *overlapping, event(HIT, 2, 1, pid=8), event(REMOTE, 0, 1, pid=9, ahead=1))
    assert slices(cache) == [
        ["work ahead", 9, "fetched", "k", 0, 1],
        ["python", 7, "compiled", 'a "graph"', 1, 4],
        ["python", 8, "hit", "k", 2, 1],
        ["python", 7, "hit", "k", 3, 4],
    ]


def test_a_real_run(cache):
    services.write_header(cache, 1)
    services.run(cache, 1, 2)
    assert [row[2:4] for row in slices(cache)] == [["compiled", f"kernel_{n}"] for n in (1, 2)]

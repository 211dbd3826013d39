"""The shared tier, against Redis and SeaweedFS."""

import base64
import http.server
import random
import signal
import ssl
import threading
from pathlib import Path

import pytest
from support import direct
from support.harness import CUBINCTL, CUBIND, children, descriptors, kernel, wait_until
from support.remotes import INCLUDER, Remote, assert_keeps_secret, await_uploads, on
from support.servers import (
    FOREIGN_VARIABLES,
    HOST,
    Seaweed,
    free_ports,
    make_certificate,
)
from support.sharing import flipped, forged, keygen, source

PASSWORD = "p@ss/hunter:1"
ESCAPED_PASSWORD = "p%40ss%2Fhunter%3A1"


def begin_compile(node, *files):
    return node.popen([CUBINCTL, "compile", *files, "--arch", "sm_90", "-v"])


@on("redis", "s3", "http")
def test_one_node_compiles_and_another_hits(remote, start_node, keys):
    first, second = start_node(remote), start_node(remote)
    first.write("plain.cu", kernel(1))
    first.write("k.cu", INCLUDER)
    first.write("h.h", "#define V 2\n")
    assert [first.compile(name)[1] for name in ("plain.cu", "k.cu")] == ["compiled"] * 2
    await_uploads(first, 2)
    assert first.counts("remote_misses", "remote_errors") == (2, 0)

    for name, value, round_trips in (("plain.cu", 1, 1), ("k.cu", 2, 2)):
        remote.relay.round_trips = 0
        assert second.compile(name) == (direct.compile_source(kernel(value), name).cubin, "remote")
        assert remote.relay.round_trips == round_trips
    assert second.counts("hits", "remote_hits", "compiles", "remote_uploads") == (2, 2, 0, 0)

    # What was read is in the local store now.
    second.stop()
    second.start(*keys[1])
    assert [second.compile(name)[1] for name in ("plain.cu", "k.cu")] == ["cache"] * 2


@on("redis", "s3")
def test_an_entry_of_megabytes(remote, start_node, cache):
    noise = base64.b64encode(random.Random(1).randbytes(3 << 19)).decode()
    cache.write("k.cu", f'__global__ void k() {{ asm("// {noise}"); }}\n')
    first, second = start_node(remote), start_node(remote)
    code, _ = first.compile("k.cu", arch="compute_90")
    await_uploads(first, 1)
    assert second.compile("k.cu", arch="compute_90") == (code, "remote")
    assert remote.relay.bytes_down > 1 << 20


@on("redis", "s3")
def test_each_node_gets_the_variant_for_its_own_files(remote, start_node):
    first, second = start_node(remote), start_node(remote)
    first.write("k.cu", INCLUDER)
    codes = {}
    for value in range(5):
        first.write("h.h", f"#define V {value}\n")
        codes[value] = first.compile("k.cu")[0]
    await_uploads(first, 5)

    assert second.compile("k.cu") == (codes[4], "remote")
    assert second.counts("entries") == (1,)
    first.write("h.h", "#define V 0\n")
    assert second.compile("k.cu") == (codes[0], "remote")
    first.write("h.h", "#define V 9\n")
    assert second.compile("k.cu") == (direct.compile_source(kernel(9), "k.cu").cubin, "compiled")


@on("redis", "http")
def test_bad_entries_are_refused_counted_and_replaced(remote, start_node, cache):
    spoilers = {
        "flipped": lambda entry, _: flipped(entry, len(entry) // 2),
        "forged": lambda entry, _: forged(entry),
        "signature": lambda entry, _: flipped(entry, -1),
        "cut": lambda entry, _: entry[:100],
        "junk": lambda *_: b"<html>",
        "misfiled": lambda _, another: another,
    }
    honest = start_node(remote)
    honest.compile(source(cache, "another.cu", kernel(-1)))
    await_uploads(honest, 1)
    another = remote.objects.get(*remote.objects.names())
    codes = {}
    for value, (name, spoil) in enumerate(spoilers.items()):
        before = set(remote.objects.names())
        codes[name] = honest.compile(source(cache, f"{name}.cu", kernel(value)))[0]
        await_uploads(honest, value + 2)
        (stored,) = set(remote.objects.names()) - before
        remote.objects.put(stored, spoil(remote.objects.get(stored), another))
    stranger = start_node(remote, sign=keygen(cache, "stranger")[0])
    codes["foreign"] = stranger.compile(source(cache, "foreign.cu", kernel(99)))[0]
    await_uploads(stranger, 1)

    victim = start_node(remote)
    for name, code in codes.items():
        assert victim.compile(f"{name}.cu") == (code, "compiled")
    assert victim.counts("remote_refused", "remote_hits", "remote_errors") == (len(codes), 0, 0)
    victim.logs("refused an entry of the remote")
    await_uploads(victim, len(codes))
    later = start_node(remote)
    assert {later.compile(f"{name}.cu")[1] for name in codes} == {"remote"}


def test_an_unsigned_entry_and_a_swapped_variant_are_refused(remote, start_node, cache):
    cache.compile(source(cache, "plain.cu", kernel(1)))
    cache.ctl("export", "bundle")
    unsigned = (cache.work / "bundle").read_bytes()[16:-112]
    remote.objects.put(f"v1-{unsigned[16:48].hex()}", unsigned)
    honest = start_node(remote)
    cache.write("k.cu", INCLUDER)
    for value in (1, 2):
        cache.write("h.h", f"#define V {value}\n")
        code, _ = honest.compile("k.cu")
    await_uploads(honest, 2)
    one, two = (name for name in remote.objects.names() if name.count("-") == 2)
    entries = remote.objects.get(one), remote.objects.get(two)
    remote.objects.put(one, entries[1])
    remote.objects.put(two, entries[0])

    victim = start_node(remote)
    assert victim.compile("plain.cu")[1] == "compiled"
    victim.logs("is not signed")
    assert victim.compile("k.cu") == (code, "compiled")
    assert victim.counts("remote_refused") == (3,)


def test_no_trusted_key_no_reads_and_no_signing_key_no_writes(remote, start_node, cache):
    cache.write("a.cu", kernel(1))
    cache.write("b.cu", kernel(2))
    for _ in range(2):
        writer = start_node(remote, trust=[])
        assert writer.compile("a.cu")[1] == "compiled"
        await_uploads(writer, 1)
    assert b"\r\nGET\r\n" not in remote.relay.sent

    remote.relay.sent.clear()
    reader = start_node(remote, sign=[])
    assert [reader.compile(name)[1] for name in ("a.cu", "b.cu")] == ["remote", "compiled"]
    reader.stop()
    assert b"\r\nSET\r\n" not in remote.relay.sent

    remote.relay.sent.clear()
    keyless = start_node(remote, sign=[], trust=[])
    assert keyless.compile("a.cu")[1] == "compiled"
    keyless.stop()
    assert not remote.relay.sent
    keyless.logs("there is no --trust-key")
    keyless.logs("there is no --sign-key")


@pytest.mark.threads
def test_a_cold_cluster_compiles_each_kernel_once(remote, start_node, cache):
    nodes = [start_node(remote) for _ in range(4)]
    cache.write("h.h", "#define V 1\n")
    files = [cache.write(f"k{i}.cu", INCLUDER if i % 2 else kernel(i)) for i in range(8)]
    for process in [begin_compile(node, *files) for node in nodes]:
        with process:
            assert process.wait() == 0
    assert sum(node.stats()["compiles"] for node in nodes) == len(files)
    assert sum(node.stats()["remote_hits"] for node in nodes) == 3 * len(files)
    wait_until(lambda: not remote.objects.leases())


def test_a_live_holder_keeps_its_lease_and_a_dead_one_loses_it(remote, start_node, cache):
    holder, waiter = start_node(remote), start_node(remote)
    # One key, whose compile never ends with the holder's header.
    doubling = "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(40))
    for name, header in (("slow", "#define M0\n" + doubling + "M40\n"), ("quick", "")):
        cache.write(f"{name}/k.cu", INCLUDER)
        cache.write(f"{name}/h.h", header + "#define V 1\n")

    with begin_compile(holder, "slow/k.cu") as stuck:
        try:
            (lease,) = wait_until(remote.objects.leases)
            waiting = begin_compile(waiter, "quick/k.cu")
            wait_until(lambda: waiter.stats()["remote_waits"])
            remote.objects.call("PEXPIRE", lease, 3500)
            wait_until(lambda: remote.objects.call("PTTL", lease) > 3500)
            assert waiter.counts("compiles") == (0,)
        finally:
            # The holder must not see its client go, or it would give the lease back.
            stuck.send_signal(signal.SIGSTOP)
            holder.stop(signal.SIGKILL)
            stuck.kill()
    assert 0 < remote.objects.call("PTTL", lease) <= 5000
    remote.objects.call("PEXPIRE", lease, 200)
    with waiting:
        assert ": compiled" in waiting.communicate(timeout=30)[1]


def test_a_compile_that_fails_gives_up_its_lease(remote, start_node, cache):
    node = start_node(remote, "--compile-timeout", "0.5")
    doubling = "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(40))
    cache.write("k.cu", "#define M0\n" + doubling + "M40\n")
    node.ctl("compile", "k.cu", "--arch", "sm_90", status=1)
    wait_until(lambda: b"\r\nDEL\r\n" in remote.relay.sent)
    wait_until(lambda: not remote.objects.leases())
    assert remote.objects.names() == []


@pytest.mark.threads
@pytest.mark.parametrize(
    ("remote", "sickness"),
    [
        ("redis", "stall"),
        ("redis", "dribble"),
        ("redis", "reset"),
        ("redis", b"*2000000000\r\n"),
        ("redis", b"$4\r\njunk\r\n"),
        ("s3", "stall"),
        ("http", "dribble"),
        ("http", b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"),
        ("http", b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>"),
    ],
    indirect=["remote"],
    ids=lambda value: value[:12].decode().strip() if isinstance(value, bytes) else value,
)
def test_a_sick_remote_is_passed_over_and_taken_back(remote, sickness, start_node, cache):
    node = start_node(remote, "--remote-timeout", "0.5")
    remote.relay.mode = sickness
    assert node.compile(source(cache, "a.cu", kernel(1)))[1] == "compiled"
    assert node.counts("remote_errors", "remote_misses", "remote_up") == (1, 0, 0)
    assert node.compile(source(cache, "b.cu", kernel(2)))[1] == "compiled"

    # Only the first was asked for; both are uploaded once the remote is back.
    sent = bytes(remote.relay.sent)
    remote.relay.mode = "pass"
    await_uploads(node, 2)
    assert sum(name.encode() in sent for name in remote.objects.names()) == 1
    assert node.counts("remote_up") == (1,)
    node.logs("passed over until it recovers")
    node.logs("has recovered")


def test_hits_are_served_while_a_miss_waits_for_the_remote(remote, start_node, cache):
    node = start_node(remote, "--remote-timeout", "600")
    node.compile(source(cache, "a.cu", kernel(1)))
    await_uploads(node, 1)
    remote.relay.sent.clear()
    remote.relay.mode = "stall"
    with begin_compile(node, source(cache, "b.cu", kernel(2))) as waiting:
        wait_until(lambda: remote.relay.sent)
        assert node.compile("a.cu")[1] == "cache"
        assert waiting.poll() is None
        waiting.kill()


def test_uploads_are_flushed_at_exit_but_not_for_ever(remote, start_node, cache):
    node = start_node(remote, trust=[])
    remote.relay.mode = "slow"
    cache.write("h.h", "#define V 1\n")
    node.compile(source(cache, "a.cu", INCLUDER))
    node.ctl("stop")
    assert len(remote.objects.names()) == 2

    remote.relay.mode = "stall"
    node = start_node(remote, "--remote-timeout", "0.3", trust=[])
    node.compile(source(cache, "b.cu", kernel(2)))
    node.stop()
    node.logs("gave up 1 upload")


def test_a_server_that_is_away_or_drops_idle_clients(make_redis, start_node, cache):
    node = start_node(Remote(f"redis://{HOST}:{free_ports(1)[0]}"))
    assert node.compile(source(cache, "a.cu", kernel(1)))[1] == "compiled"
    node.logs("Connection refused")

    redis = make_redis()
    node = start_node(Remote(redis.url))
    node.compile("a.cu")
    await_uploads(node, 1)
    assert redis.call("CLIENT", "KILL", "TYPE", "normal") > 0
    node.compile(source(cache, "b.cu", kernel(2)))
    await_uploads(node, 2)
    assert node.counts("remote_errors") == (0,)


def test_redis_passwords_users_and_databases(make_redis, start_node, cache):
    redis = make_redis(password=PASSWORD)
    redis.call("ACL", "SETUSER", "reader", "on", ">sesame", "~cubind:*", "+get", "+select")
    address = f"{HOST}:{redis.port}/3"
    cache.write("a.cu", kernel(1))
    writer = start_node(Remote(f"redis://:{ESCAPED_PASSWORD}@{address}"))
    writer.compile("a.cu")
    await_uploads(writer, 1)
    assert (redis.call("DBSIZE"), redis.call("DBSIZE", database=3)) == (0, 1)
    assert_keeps_secret(writer, "hunter")

    by_variable = start_node(Remote(f"redis://{address}"), REDISCLI_AUTH=PASSWORD)
    assert by_variable.compile("a.cu")[1] == "remote"

    # One that may not write goes on reading.
    reader = start_node(Remote(f"redis://reader:sesame@{address}"))
    assert reader.compile(source(cache, "b.cu", kernel(2)))[1] == "compiled"
    reader.logs("answered SET with NOPERM")
    assert reader.compile("a.cu")[1] == "remote"

    wrong = start_node(Remote(f"redis://:hunter2@{address}"))
    assert wrong.compile("a.cu")[1] == "compiled"
    wrong.logs("answered AUTH with WRONGPASS")
    assert_keeps_secret(wrong, "hunter2")


def test_redis_over_tls(make_redis, start_node, cache):
    right = make_certificate(cache.work, f"IP:{HOST}")
    wrong = make_certificate(cache.work, "DNS:elsewhere.invalid")
    servers = {pair: make_redis(certificate=pair) for pair in (right, wrong)}
    cache.write("a.cu", kernel(1))

    def node_for(served, trusted):
        url = f"rediss://{HOST}:{servers[served].tls_port}"
        return start_node(Remote(url), SSL_CERT_FILE=trusted[0])

    writer = node_for(right, right)
    writer.compile("a.cu")
    await_uploads(writer, 1)
    assert node_for(right, right).compile("a.cu")[1] == "remote"
    for served, words in ((right, "self-signed"), (wrong, "IP address mismatch")):
        node = node_for(served, wrong)
        assert node.compile("a.cu")[1] == "compiled"
        node.logs(f"its certificate is refused: {words}")


@on("s3")
def test_s3_credentials(remote, start_node, cache):
    cache.write("a.cu", kernel(1))
    writer = start_node(remote, AWS_REGION="eu-west-3")
    writer.compile("a.cu")
    await_uploads(writer, 1)
    assert b"/eu-west-3/s3/aws4_request" in remote.relay.sent
    assert Seaweed.SECRET_KEY.encode() not in remote.relay.sent
    assert_keeps_secret(writer, Seaweed.SECRET_KEY)

    reader = start_node(
        remote, AWS_ACCESS_KEY_ID=Seaweed.READER_KEY, AWS_SECRET_ACCESS_KEY=Seaweed.READER_SECRET
    )
    reader.compile(source(cache, "b.cu", kernel(2)))
    reader.logs("answered PUT with HTTP 403 AccessDenied")
    assert reader.compile("a.cu")[1] == "remote"

    wrong = start_node(remote, AWS_SECRET_ACCESS_KEY="hunter2", AWS_SESSION_TOKEN="hunter3")
    assert wrong.compile("a.cu")[1] == "compiled"
    assert wrong.counts("remote_errors", "remote_misses") == (1, 0)
    assert b"x-amz-security-token: hunter3" in remote.relay.sent
    assert_keeps_secret(wrong, "hunter")

    lost = start_node(Remote("s3://no-such-bucket", variables=remote.variables))
    lost.compile("a.cu")
    lost.logs("HTTP 404 NoSuchBucket")


def test_https_with_a_password_and_a_query(start_node, cache):
    certificate = make_certificate(cache.work, f"IP:{HOST}")
    objects, passwords = {}, set()

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, status, body=b""):
            passwords.add(self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            self.answer(200 if self.path in objects else 404, objects.get(self.path, b""))

        def do_PUT(self):
            objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(201)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    with http.server.ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        remote = Remote(f"https://me:hunter2@{HOST}:{server.server_port}/cache?sig=hunter3")
        writer = start_node(remote, SSL_CERT_FILE=certificate[0])
        writer.compile(source(cache, "a.cu", kernel(1)))
        await_uploads(writer, 1)
        assert start_node(remote, CURL_CA_BUNDLE=certificate[0]).compile("a.cu")[1] == "remote"
        doubter = start_node(remote)
        assert doubter.compile("a.cu")[1] == "compiled"
        server.shutdown()

    (path,) = objects
    assert path.startswith("/cache/v1-")
    assert path.endswith("?sig=hunter3")
    assert passwords == {"Basic bWU6aHVudGVyMg=="}
    doubter.logs("certificate")
    assert_keeps_secret(doubter, "hunter")


def test_bad_settings_are_named_but_not_quoted(cache, keys):
    endpoint = {"AWS_ENDPOINT_URL": f"http://{HOST}:1"}
    for url, variables, words in [
        ("hunter2", {}, "is not a URL"),
        (f"ftp://:hunter2@{HOST}", {}, "must begin with redis://"),
        (f"redis://:hunter2/x@{HOST}", {}, "%2F"),
        ("redis://me:hunter2", {}, "port is not a number"),
        (f"redis://:hunter2@{HOST}/db", {}, "number of a database"),
        ("s3://id:hunter2@bucket", endpoint, "AWS_SECRET_ACCESS_KEY"),
        ("s3://bucket", {**endpoint, "AWS_SECRET_ACCESS_KEY": "hunter2"}, "set both"),
        ("s3://bucket", {"AWS_ENDPOINT_URL": "hunter2"}, "AWS_ENDPOINT_URL"),
    ]:
        env = {**dict.fromkeys(FOREIGN_VARIABLES), **variables}
        done = cache.run([CUBIND, "--remote", url, *keys[1]], env=env, status=2)
        assert words in done.stderr
        assert "hunter2" not in done.stderr


@on("redis", "http")
def test_workers_do_not_inherit_the_connection(remote, start_node, cache):
    def connections(pid):
        inodes = {
            f"socket:[{line.split()[9]}]" for line in Path("/proc/net/tcp").read_text().splitlines()
        }
        return inodes & set(descriptors(pid).values())

    node = start_node(remote, sign=[])
    node.compile(source(cache, "k.cu", kernel(1)))
    assert connections(node.pid())
    assert [connections(child) for child in children(node.pid())] == [set()]


def test_a_daemon_without_a_remote_loads_neither_library(cache):
    cache.start()
    with open(f"/proc/{cache.pid()}/maps") as maps:
        loaded = maps.read()
    assert "libsqlite3" in loaded
    assert not [name for name in ("libcurl", "libhiredis", "libssl") if name in loaded]

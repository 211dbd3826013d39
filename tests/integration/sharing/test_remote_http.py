"""What object stores and web servers do over time: errors, expiring credentials, limits."""

import json
import re
import shlex
import sys

import pytest
from support.harness import CUBIND, DEPS, kernel, sanitizer_runtime, wait_until
from support.isolation import need_root
from support.needs import need
from support.remotes import (
    Remote,
    assert_keeps_secret,
    await_uploads,
    kernels,
    on,
    origins,
    with_mounts,
)
from support.servers import FOREIGN_VARIABLES, HOST, Nginx, Seaweed, make_certificate
from support.sharing import source
from support.sources import filled_table

DAV = "dav_methods PUT;"


def answer(status, code="", more=""):
    body = f"<Error><Code>{code}</Code></Error>" * bool(code)
    head = f"HTTP/1.1 {status} No\r\nConnection: close\r\n{more}Content-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


@pytest.fixture
def make_nginx(closing, tmp_path):
    return lambda *settings: closing(Nginx(tmp_path, *settings))


@on("s3")
def test_what_is_meant_to_be_retried_is(remote, start_node, cache):
    errors = [answer(503, "SlowDown"), answer(500, "InternalError"), answer(429), answer(502)]
    errors += [answer(400, "RequestTimeout"), answer(503, more="Retry-After: 1\r\n")]
    builder, node, names = start_node(remote, trust=[]), start_node(remote), kernels(cache, 12)
    remote.relay.answers = [each for error in errors for each in (error, None)]
    origins(builder, names)
    await_uploads(builder, 12)
    remote.relay.answers = [each for error in errors for each in (error, None)] + errors[:3]
    assert origins(node, names) == ["remote"] * 12 and not remote.relay.answers
    for each in builder, node:
        assert each.counts("remote_errors", "remote_up") == (0, 1)


@on("http")
@pytest.mark.parametrize("error", [answer(503, more="Retry-After: 600\r\n"), answer(403)])
def test_no_retry_past_the_deadline_or_of_a_refusal(remote, start_node, cache, error):
    node = start_node(remote, sign=[])
    remote.relay.answers = [error]
    assert node.compile(source(cache, "k.cu", kernel(1)))[1] == "compiled"
    assert node.counts("remote_errors", "remote_misses") == (1, 0)


def credentials_command(cache, seconds):
    """Counts its runs in the file `runs`, prints the key in `key.json`, and fails without that."""
    script = f"""import datetime, json
open({str(cache.work / "runs")!r}, "a").write("x")
expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds={seconds})
key = json.load(open({str(cache.work / "key.json")!r}))
print(json.dumps({{"Version": 1, "Expiration": expiry.isoformat(), **key}}))
"""
    command = shlex.join([sys.executable, str(cache.write("credentials.py", script))])
    return ["--remote-credentials", command + " 2>/dev/null"]


def set_key(cache, key, secret, **more):
    new = cache.write(
        "new.json", json.dumps({"AccessKeyId": key, "SecretAccessKey": secret, **more})
    )
    new.rename(cache.work / "key.json")


def runs(cache):
    return len((cache.work / "runs").read_text())


@on("s3")
def test_credentials_from_a_command_are_renewed_before_they_expire(remote, start_node, cache):
    set_key(cache, Seaweed.ACCESS_KEY, Seaweed.SECRET_KEY)
    node = start_node(remote, *credentials_command(cache, 8), AWS_SECRET_ACCESS_KEY="not used")
    names = kernels(cache, 3)
    origins(node, names[:1])
    await_uploads(node, 1)
    set_key(cache, Seaweed.READER_KEY, Seaweed.READER_SECRET)
    before = runs(cache)
    wait_until(lambda: runs(cache) > before + 1)
    remote.relay.sent.clear()
    origins(node, names[2:])
    assert set(re.findall(rb"Credential=(\w+)", remote.relay.sent)) == {b"reader"}
    assert node.counts("remote_misses", "remote_up") == (2, 1)
    assert_keeps_secret(node, "s-secret")


@on("s3")
def test_a_command_that_fails_at_first_and_a_token_that_the_server_calls_expired(
    remote, start_node, cache
):
    node, names = start_node(remote, *credentials_command(cache, 3600)), kernels(cache, 3)
    assert origins(node, names[:1]) == ["compiled"]
    node.logs("--remote-credentials failed with status 1")
    set_key(cache, Seaweed.ACCESS_KEY, Seaweed.SECRET_KEY)
    await_uploads(node, 1)

    before, errors = runs(cache), node.stats()["remote_errors"]
    remote.relay.answers = [answer(400, "ExpiredToken")]
    origins(node, names[2:])
    assert (runs(cache), node.stats()["remote_errors"]) == (before + 1, errors)


@on("s3")
def test_a_commands_token_is_sent_and_one_that_hangs_holds_nobody_up(remote, start_node, cache):
    set_key(cache, "id", "hunter2", SessionToken="hunter3")
    node = start_node(remote, *credentials_command(cache, 3600), sign=[])
    origins(node, kernels(cache, 1))
    assert b"x-amz-security-token: hunter3" in remote.relay.sent
    assert_keeps_secret(node, "hunter")

    stuck = start_node(remote, "--remote-credentials=sleep 600", "--remote-timeout=0.3", sign=[])
    assert origins(stuck, ["k0.cu"]) == ["compiled"]
    stuck.logs("has not answered yet")
    stuck.stop()


def with_libcurl(version):
    library = DEPS / f"libcurl-{version}/lib/libcurl.so.4"
    need(library.exists(), f"libcurl {version}")
    if sanitizer_runtime():
        pytest.skip("this libcurl starts before a sanitizer's runtime does")
    return {"LD_PRELOAD": f"{library} {library.with_name('libcrypto.so.3')}"}


@on("s3", "http")
@pytest.mark.matrix
def test_an_old_libcurl_works(remote, start_node, cache):
    builder, node = (start_node(remote, **with_libcurl("7.79.1")) for _ in range(2))
    names = kernels(cache, 2)
    origins(builder, names)
    await_uploads(builder, 2)
    assert origins(node, names) == ["remote"] * 2


@on("s3")
def test_the_bucket_in_the_host_name(remote, start_node, cache):
    """libcurl takes every name under localhost for this machine."""
    endpoint = f"http://localhost:{remote.relay.port}"
    builder = start_node(remote, "--remote-virtual-host", AWS_ENDPOINT_URL=endpoint)
    origins(builder, kernels(cache, 1))
    await_uploads(builder, 1)
    assert f"Host: {Seaweed.BUCKET}.localhost".encode() in remote.relay.sent
    assert origins(start_node(remote), ["k0.cu"]) == ["remote"]


@on("s3")
def test_encryption_headers_are_signed_in_order_and_sent_only_with_uploads(
    remote, start_node, cache
):
    sse = "x-amz-server-side-encryption"
    headers = [f"{sse}-bucket-key-enabled: false", f"{sse}: AES256", "X-Amz-Meta-Team: a  b"]
    builder, node = (start_node(remote, CUBIND_REMOTE_HEADER="\n".join(headers)) for _ in range(2))
    origins(builder, kernels(cache, 1))
    await_uploads(builder, 1)
    assert f";x-amz-meta-team;{sse};{sse}-bucket-key-enabled,".encode() in remote.relay.sent
    remote.relay.sent.clear()
    assert origins(node, ["k0.cu"]) == ["remote"]
    assert sse.encode() not in remote.relay.sent


@on("s3")
def test_a_customers_key_is_sent_with_reads_too(remote, start_node, cache):
    header = "x-amz-server-side-encryption-customer-algorithm: AES256"
    origins(start_node(remote, "--remote-header", header, sign=[]), kernels(cache, 1))
    assert remote.relay.sent.startswith(b"GET") and header.encode() in remote.relay.sent


def test_extra_headers(make_nginx, start_node, cache):
    demands = 'if ($http_authorization != "Bearer hunter2") { return 401; }'
    demands += 'if ($http_x_ms_blob_type != "BlockBlob") { return 400; }'
    remote = Remote(f"http://{HOST}:{make_nginx(DAV + demands).port}")
    headers = ["Authorization: Bearer hunter2", "x-ms-blob-type: BlockBlob"]
    builder = start_node(remote, *(f"--remote-header={each}" for each in headers))
    origins(builder, kernels(cache, 1))
    await_uploads(builder, 1)
    assert_keeps_secret(builder, "hunter")
    assert origins(start_node(remote, CUBIND_REMOTE_HEADER="\n".join(headers)), ["k0.cu"]) == [
        "remote"
    ]


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("settings", "path", "remedy"),
    [
        (DAV + "client_max_body_size 1k;", "", "client_max_body_size"),
        (DAV + "client_max_body_size 0;", "/absent", "create_full_put_path"),
        ("client_max_body_size 0;", "", "dav_methods"),
    ],
    ids=["413", "500", "405"],
)
def test_an_upload_that_nginx_refuses_names_the_remedy(
    make_nginx, start_node, cache, settings, path, remedy
):
    node = start_node(Remote(f"http://{HOST}:{make_nginx(settings).port}{path}"))
    values = ",".join(str(pow(7, i, 2**31 - 1)) for i in range(150_000))
    large = filled_table(150_000).replace("{1}", f"{{{values}}}")
    for count, text in enumerate([large, kernel(1)], 1):
        node.compile(source(cache, "k.cu", text))
        wait_until(lambda count=count: node.counts("remote_errors", "remote_backlog") == (count, 0))
    node.logs(remedy)
    assert "passed over" not in node.log.read_text()
    assert node.counts("remote_misses", "remote_up") == (2, 1)
    assert remedy in node.ctl("push", status=1).stderr


@pytest.mark.parametrize("scheme", ["https", "rediss"])
def test_the_machines_authorities_and_a_client_certificate(
    make_nginx, make_redis, start_node, cache, scheme
):
    """They lie where SUSE has them, which is not where this libcurl and libssl would look."""
    need_root()
    server, client = (make_certificate(cache.work, name) for name in (f"IP:{HOST}", "DNS:client"))
    if scheme == "https":
        tls = f"ssl_certificate {server[0]}; ssl_certificate_key {server[1]};"
        tls += f"ssl_client_certificate {client[0]}; ssl_verify_client on;"
        port = make_nginx(DAV + tls, "ssl").port
    else:
        flags = ["--tls-auth-clients", "yes", "--tls-ca-cert-file", client[0]]
        port = make_redis(certificate=server, flags=flags).tls_port
    remote = Remote(f"{scheme}://{HOST}:{port}")
    wrapper = with_mounts(f"mount -t tmpfs none /etc/ssl; cp {server[0]} /etc/ssl/ca-bundle.pem")
    unset = dict.fromkeys(["SSL_CERT_FILE", "SSL_CERT_DIR"])
    flags = ["--remote-cert", client[0], "--remote-key", client[1]]
    builder = start_node(remote, *flags, wrapper=wrapper, **unset)
    origins(builder, kernels(cache, 1))
    await_uploads(builder, 1)

    without = start_node(remote, sign=[], wrapper=wrapper, **unset)
    assert origins(without, ["k0.cu"]) == ["compiled"]
    if scheme != "https":
        without.logs("--remote-cert")


@pytest.mark.parametrize(
    ("url", "flag", "words"),
    [
        (f"http://{HOST}:1", "--remote-header=hunter2", "Name: value"),
        (f"http://{HOST}:1", "--remote-header=A: hunter2\rB: c", "Name: value"),
        (f"http://{HOST}:1", "--remote-lifetime=1d", "does not apply to http://"),
        (f"redis://{HOST}:1", "--remote-cert=a.pem", "does not apply to redis://"),
        (f"rediss://{HOST}:1", "--remote-key=a.pem", "goes with --remote-cert"),
        ("s3://bucket", "--remote-virtual-host", "needs a host name"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(cache, url, flag, words):
    env = {**dict.fromkeys(FOREIGN_VARIABLES), "AWS_ENDPOINT_URL": f"http://{HOST}:1"}
    said = cache.run([CUBIND, "--remote", url, flag], env=env, status=2).stderr
    assert words in said and "hunter2" not in said

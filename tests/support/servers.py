"""Real servers for the remote tier, on 127.0.0.1, and a relay that can watch or spoil them."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from support.harness import DEPS, wait_until
from support.needs import need_program

HOST = "127.0.0.1"
WEED = DEPS / "seaweedfs" / "bin" / "weed"
REDIS = shutil.which("redis-server") or shutil.which("valkey-server")

# Keeps the credentials and proxies of whoever runs the tests away from the daemons under test.
FOREIGN_VARIABLES = [
    name
    for name in os.environ
    if name.startswith(("AWS_", "REDISCLI_", "CURL_CA_")) or name.lower().endswith("_proxy")
]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def make_certificate(directory, names):
    """A self-signed certificate for names such as "IP:127.0.0.1". Returns it and its key."""
    stem = Path(directory) / names.replace(":", "-")
    certificate, key = f"{stem}.crt", f"{stem}.pem"
    command = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ed25519",
        "-days",
        "2",
        "-subj",
        "/CN=test",
    ]
    command += ["-addext", f"subjectAltName={names}", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def scrape(port):
    """What `cubinctl metrics` serves there; or None, until it listens."""
    connection = http.client.HTTPConnection(HOST, port, timeout=30)
    with contextlib.closing(connection), contextlib.suppress(ConnectionRefusedError):
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


class Server:
    def launch(self, command, directory, ready):
        log = Path(directory) / "server.log"
        env = {k: v for k, v in os.environ.items() if k not in FOREIGN_VARIABLES}
        with log.open("a") as out:
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=directory, env=env, stdout=out, stderr=out
            )

        def settled():
            with contextlib.suppress(OSError, http.client.HTTPException):
                return self.process.poll() is not None or ready()

        try:
            wait_until(settled, timeout=90)
            assert self.process.poll() is None, log.read_text()
        except BaseException:
            self.close()
            raise

    def close(self):
        self.process.kill()
        self.process.wait()


class Redis(Server):
    def __init__(self, directory, password=None, certificate=None, unix_socket=None, flags=()):
        self.port, self.tls_port = free_ports(2)
        self.url = f"redis://{HOST}:{self.port}"
        self.password = password
        command = [REDIS, "--bind", HOST, "--port", self.port, "--save", ""]
        if unix_socket:
            command += ["--unixsocket", unix_socket]
        if password:
            command += ["--requirepass", password]
        if certificate:
            command += ["--tls-port", self.tls_port, "--tls-auth-clients", "no"]
            command += ["--tls-cert-file", certificate[0], "--tls-key-file", certificate[1]]
        self.launch([*command, *flags], directory, lambda: self.call("PING") == b"PONG")

    def call(self, *words, database=0):
        commands = [["AUTH", self.password]] if self.password else []
        with socket.create_connection((HOST, self.port), 10) as peer, peer.makefile("rwb") as file:
            for command in [*commands, ["SELECT", database], words]:
                file.write(b"*%d\r\n" % len(command))
                for word in command:
                    data = word if isinstance(word, bytes) else str(word).encode()
                    file.write(b"$%d\r\n%s\r\n" % (len(data), data))
                file.flush()
                reply = self.read_reply(file)
        return reply

    def read_reply(self, file):
        line = file.readline().rstrip()
        kind, rest = line[:1], line[1:]
        if kind == b"$":
            return file.read(int(rest) + 2)[:-2] if int(rest) >= 0 else None
        if kind == b"*":
            return [self.read_reply(file) for _ in range(int(rest))]
        assert kind in b"+:", line
        return int(rest) if kind == b":" else rest

    def names(self):
        keys = [key.decode().removeprefix("cubind:") for key in self.call("KEYS", "cubind:*")]
        return sorted(key for key in keys if not key.endswith(":lease"))

    def leases(self):
        return self.call("KEYS", "cubind:*:lease")

    def get(self, name):
        return self.call("GET", f"cubind:{name}")

    def put(self, name, data):
        self.call("SET", f"cubind:{name}", data)


class Seaweed(Server):
    """SeaweedFS: its S3 gateway, and its filer, which takes plain GET and PUT."""

    ACCESS_KEY, SECRET_KEY = "writer", "the-writers-secret"
    READER_KEY, READER_SECRET = "reader", "the-readers-secret"
    BUCKET = "kernels"

    def __init__(self, directory):
        identities = [
            {
                "name": key,
                "credentials": [{"accessKey": key, "secretKey": secret}],
                "actions": actions,
            }
            for key, secret, actions in (
                (self.ACCESS_KEY, self.SECRET_KEY, ["Read", "Write", "List"]),
                (self.READER_KEY, self.READER_SECRET, ["Read", "List"]),
            )
        ]
        (Path(directory) / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = [f"{p}.port{g}" for p in ("master", "volume", "filer", "s3") for g in ("", ".grpc")]
        ports = dict(zip(parts, free_ports(len(parts)), strict=True))
        self.s3_port, self.filer_port = ports["s3.port"], ports["filer.port"]
        command = [WEED, "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"]
        command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"]
        command += ["-volume.max=32", "-volume.minFreeSpace=0", "-filer", "-s3"]
        command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.domainName=localhost"]
        command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        command += [f"-{part}={port}" for part, port in ports.items()]
        # It puts these in /tmp whatever it is told.
        self.litter = [
            Path(f"/tmp/seaweedfs-{part.split('.')[0]}-grpc-{port}.sock")
            for part, port in ports.items()
            if part.endswith(".grpc")
        ]
        self.launch(command, directory, self.is_ready)

    def close(self):
        super().close()
        for path in self.litter:
            path.unlink(missing_ok=True)

    def is_ready(self):
        self.request("GET", "/", port=self.s3_port)
        # It takes one write at once, and holds the next until it is 15 s old.
        return all(self.request("PUT", f"/buckets/{self.BUCKET}/{n}", b"1")[0] == 201 for n in "ab")

    def request(self, method, path, body=None, port=None):
        connection = http.client.HTTPConnection(HOST, port or self.filer_port, timeout=10)
        with contextlib.closing(connection):
            connection.request(method, path, body, {"Accept": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()

    def variables(self, port=None):
        return {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{port or self.s3_port}",
            "AWS_ACCESS_KEY_ID": self.ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET_KEY,
        }


class Nginx(Server):
    """With its WebDAV module, serving `root`."""

    def __init__(self, directory, settings="", listen=""):
        (self.port,) = free_ports(1)
        self.root = Path(tempfile.mkdtemp(dir=directory))
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        temporary = "".join(f"{kind}_temp_path {self.root}/{kind};" for kind in kinds)
        (self.root / "nginx.conf").write_text(
            f"user root; daemon off; master_process off; pid {self.root}/pid; events {{}}"
            f"http {{ access_log off; {temporary} server {{ listen {HOST}:{self.port} {listen};"
            f" root {self.root}; {settings} }} }}"
        )
        command = [need_program("nginx"), "-e", "stderr", "-c", self.root / "nginx.conf"]
        self.launch(
            command, self.root, lambda: not socket.create_connection((HOST, self.port)).close()
        )


class Folder:
    """The objects under one prefix in SeaweedFS's bucket, with the methods that Redis has."""

    def __init__(self, seaweed, prefix):
        self.seaweed, self.path = seaweed, f"/buckets/{seaweed.BUCKET}/{prefix}"

    def names(self):
        status, body = self.seaweed.request("GET", f"{self.path}/?limit=1000")
        entries = json.loads(body)["Entries"] if status == 200 else None
        return sorted(Path(entry["FullPath"]).name for entry in entries or [])

    def get(self, name):
        return self.seaweed.request("GET", f"{self.path}/{name}")[1]

    def put(self, name, data):
        assert self.seaweed.request("PUT", f"{self.path}/{name}", data)[0] == 201


class Relay:
    """Stands before a server. Counts round trips and bytes, and misbehaves as `mode` says.

    The modes are "pass", "slow", "stall", "reset", "dribble", or bytes with which to answer.
    """

    def __init__(self, port):
        self.target = port
        self.mode = "pass"
        self.answers = []  # to the next requests, in the server's place; None lets one pass
        self.delay = 0  # seconds for each round trip
        self.round_trips = self.bytes_down = self.bytes_up = 0
        self.sent = bytearray()
        self.listener = socket.create_server((HOST, 0), backlog=256)
        self.port = self.listener.getsockname()[1]
        self.sockets = [self.listener]
        self.spawn(self.accept)

    def spawn(self, work, *arguments):
        def quietly():
            with contextlib.suppress(OSError):
                work(*arguments)

        threading.Thread(target=quietly, daemon=True).start()

    def accept(self):
        while True:
            client = self.listener.accept()[0]
            server = socket.create_connection((HOST, self.target))
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.sockets.append(each)
            asked = threading.Event()
            self.spawn(self.carry_up, client, server, asked)
            self.spawn(self.carry_down, client, server, asked)

    def carry_up(self, client, server, asked):
        while data := client.recv(1 << 20):
            self.bytes_up += len(data)
            self.sent += data
            if self.mode == "reset":
                break
            if (
                data.startswith((b"GET ", b"PUT "))
                and self.answers
                and (answer := self.answers.pop(0))
            ):
                client.sendall(answer)
            elif isinstance(self.mode, bytes):
                client.sendall(self.mode)
            elif self.mode == "dribble":
                start = b"$99999\r\n" if data[:1] == b"*" else b"HTTP/1.1 200 OK\r\n\r\n"
                client.sendall(start)
                while self.mode == "dribble":
                    client.sendall(b"x")
                    time.sleep(0.02)
            elif self.mode != "stall":
                time.sleep(0.4 if self.mode == "slow" else self.delay)
                asked.set()
                server.sendall(data)
        client.shutdown(socket.SHUT_RDWR)
        server.shutdown(socket.SHUT_RDWR)

    def carry_down(self, client, server, asked):
        while data := server.recv(1 << 20):
            self.round_trips += asked.is_set()
            asked.clear()
            self.bytes_down += len(data)
            client.sendall(data)
        client.shutdown(socket.SHUT_RDWR)

    def close(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

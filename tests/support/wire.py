"""A client that speaks the protocol by hand, so that a test can stall, lie or watch."""

import functools
import os
import re
import socket
import stat
import struct
import subprocess
from dataclasses import dataclass

from support import direct

HELLO, COMPILE, RESULT, FAILURE, HEARTBEAT = 0x44425543, 1, 2, 3, 4
STAT, STAMPS, READ, CONTENTS, BYPASSED, COMMAND, REPLY = 5, 6, 7, 8, 9, 10, 11
VERSION, REQUEST, LIBRARY, FLAGS, ORIGIN, OUTCOME = 1, 3, 4, 5, 6, 7
CODE, MESSAGE, PATH, STAMP_ARRAY, FILE, NAME, ARGUMENT, ROW = 9, 10, 11, 12, 13, 15, 16, 18
TRACE = 8
ORIGINS = {1: "compiled", 2: "cache", 3: "coalesced", 5: "bundle", 6: "remote"}
INVALID, DENIED, BUSY, TOOLKIT, UNCACHEABLE, CRASHED, TIMED_OUT, MEMORY, LIMIT = range(1, 10)
UNSETTLED, MOUNT_REUSABLE = 1, 2
BACKGROUND = 1


def field(tag, value):
    if isinstance(value, int):
        value = struct.pack("<Q", value)
    elif isinstance(value, str):
        value = value.encode() + b"\0"
    return struct.pack("<II", tag, len(value)) + value


def fields(data):
    at = 0
    while at < len(data):
        tag, size = struct.unpack_from("<II", data, at)
        yield tag, data[at + 8 : at + 8 + size]
        at += 8 + size


def number(value):
    return struct.unpack("<Q", value)[0]


def build_id(path):
    return re.search(
        r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", path], text=True)
    )[1]


@functools.cache
def compiler(stem):
    """The id and the path by which a request names that library."""
    path = direct.library_path(stem).resolve()
    if stem == "libnvJitLink":
        return f"nvjitlink:{build_id(path)}", str(path)
    builtins = next(path.parent.glob("libnvrtc-builtins.so.*.*"))
    return f"nvrtc:{build_id(path)}:{build_id(builtins)}", str(path)


def request_frame(kind, stem, body, flags=0, identity=None, library=None):
    known_identity, known_library = (None, None) if identity and library else compiler(stem)
    request = field(1, kind) + field(2, identity or known_identity) + field(3, "/") + body
    message = field(FLAGS, flags) + field(LIBRARY, str(library or known_library))
    return field(COMPILE, message + field(REQUEST, request))


def compile_frame(source, *options, **more):
    options = b"".join(field(6, option) for option in ("-arch=sm_90", *options))
    return request_frame(1, "libnvrtc", field(4, "k.cu") + field(5, source) + options, **more)


def link_frame(ptx):
    item = field(1, "input") + field(2, 2) + field(3, ptx + b"\0")
    return request_frame(2, "libnvJitLink", field(6, "-arch=sm_90") + field(8, item))


def ptx_storing(value, padding=b""):
    """A module that links in milliseconds. `padding`, in whole words, becomes its data."""
    words = [hex(word) for (word,) in struct.iter_unpack("<Q", padding + bytes(8))]
    data = f".visible .global .b64 data[{len(words)}] = {{{','.join(words)}}};"
    return f""".version 8.0
.target sm_90
.address_size 64
{data}
.visible .entry k(.param .u64 p) {{
    .reg .b64 a; .reg .b32 v;
    ld.param.u64 a, [p]; mov.b32 v, {value}; st.u32 [a], v; ret;
}}
""".encode()


@dataclass
class Answer:
    origin: str = ""
    status: int = 0
    cubin: bytes = b""
    log: str = ""
    failure: int = 0
    message: str = ""


def decode_answer(tag, body):
    message = dict(fields(body))
    if tag == FAILURE:
        return Answer(failure=number(message[CODE]), message=message[MESSAGE][:-1].decode())
    assert tag == RESULT
    result = dict(fields(message[OUTCOME]))
    log = result.get(16, b"").rstrip(b"\0").decode(errors="replace")
    return Answer(
        ORIGINS[number(message[ORIGIN])], number(result[1]), result.get(18, b"")[:-1], log
    )


def connect_as(uid, path):
    """The daemon learns a peer's uid from the moment of connecting."""
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(60)
    directory, before = os.open(path.parent, os.O_PATH), os.geteuid()
    try:
        os.seteuid(before if uid is None else uid)
        peer.connect(str(path) if uid is not None else f"/proc/self/fd/{directory}/{path.name}")
    except OSError:
        peer.close()
        raise
    finally:
        os.seteuid(before)
        os.close(directory)
    return peer


class Peer:
    """Its whole file system is `files`, from a base name to text. It notes what it is asked."""

    def __init__(self, path, files=None, uid=None, greet=True, stamp_flags=UNSETTLED):
        self.socket = connect_as(uid, path)
        self.files = files or {}
        self.stamp_flags = stamp_flags
        self.asked = []
        self.read = []
        if greet:
            self.greet()
            self.greeting = self.receive()

    def greet(self, namespace="/proc/self/ns/pid"):
        with open(namespace) as file:
            socket.send_fds(self.socket, [field(HELLO, field(VERSION, 2))], [file.fileno()])
        return self

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def take(self, size):
        data = bytearray()
        while len(data) < size:
            if not (part := self.socket.recv(min(size - len(data), 1 << 20))):
                raise ConnectionResetError
            data += part
        return bytes(data)

    def receive(self):
        while True:
            tag, size = struct.unpack("<II", self.take(8))
            body = self.take(size)
            if tag != HEARTBEAT:
                return tag, body

    def is_closed(self):
        """Reads to the end of the stream, which must come."""
        try:
            while True:
                self.receive()
        except ConnectionResetError:
            return True

    def stamp(self, name):
        if name not in self.files:
            return struct.pack("<II6Q", 1, 0, *[0] * 6)
        inode = sorted(self.files).index(name)
        return struct.pack("<II6Q", 3, self.stamp_flags, 1, inode, 1, stat.S_IFREG, 1, 1)

    def reply(self, tag, body):
        names = [os.path.basename(value[:-1].decode()) for _, value in fields(body)]
        self.asked += names
        if tag == STAT:
            self.send(field(STAMPS, field(STAMP_ARRAY, b"".join(map(self.stamp, names)))))
            return
        self.read += [name for name in names if name in self.files]
        files = [field(FILE, self.stamp(n) + self.files.get(n, "").encode()) for n in names]
        self.send(field(CONTENTS, b"".join(files)))

    def answer(self):
        """Answers questions until the result or a failure."""
        while (frame := self.receive())[0] in (STAT, READ):
            self.reply(*frame)
        return decode_answer(*frame)

    def ask(self, frame):
        return self.send(frame).answer()

    def hold(self, frame):
        """Sends a request and leaves its first question open, so that its job stays running."""
        question = self.send(frame).receive()
        assert question[0] in (STAT, READ)
        return question

    def command(self, name, *arguments):
        """The reply's rows, as dictionaries."""
        body = field(NAME, name) + b"".join(field(ARGUMENT, text) for text in arguments)
        tag, reply = self.send(field(COMMAND, body)).receive()
        assert tag == REPLY, reply
        rows = [list(fields(row)) for kind, row in fields(reply) if kind == ROW]
        return [
            {
                name[:-1].decode(): number(value) if kind == 2 else value[:-1].decode()
                for (_, name), (kind, value) in zip(cells[::2], cells[1::2])
            }
            for cells in rows
        ]

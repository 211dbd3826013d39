"""cubinctl export, import and keygen, and cubind --bundle."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
import time

import pytest
from support import direct, programs, wire
from support.harness import CUBINCTL, CUBIND, ROOT, kernel
from support.isolation import ALICE, as_user, install_for_all, need_root
from support.sharing import (
    bundle_entries,
    compile_command,
    flipped,
    forged,
    keygen,
    make_bundle,
    record,
    source,
)

FIXTURES = ROOT / "tests" / "fixtures" / "format-1"
INCLUDER = '#include "h.h"\n' + kernel("V")


@pytest.fixture
def other(make_cache):
    return make_cache("other")


def export(cache, name, *flags):
    """Returns the entries."""
    done = cache.ctl("export", name, *flags)
    entries = bundle_entries((cache.work / name).read_bytes())
    assert done.stdout.startswith(f"{len(entries)} entr")
    return entries


def two_kernels(cache):
    for value in (1, 2):
        cache.compile(source(cache, f"k{value}.cu", kernel(value)))
    return export(cache, "bundle")


def test_a_mounted_bundle_hits_elsewhere_and_is_only_read(cache, make_cache, tmp_path):
    cache.write("src/k.cu", INCLUDER)
    cache.write("src/h.h", "#define V 1\n")
    code, _ = cache.compile(cache.work / "src/k.cu")
    export(cache, "bundle")
    node = make_cache(work=tmp_path / "node")
    shutil.move(cache.work / "src", node.work / "opt/app")
    bundle = shutil.move(cache.work / "bundle", node.work / "app.bundle")
    before = bundle.stat()

    node.env["CUBIND_BUNDLE"] = str(bundle)
    assert node.compile(node.work / "opt/app/k.cu") == (code, "bundle")
    assert node.counts("hits", "bundle_hits", "compiles", "entries") == (1, 1, 0, 0)
    proc = ROOT / f"/proc/{node.pid()}"
    (fd,) = [fd for fd in (proc / "fd").iterdir() if fd.resolve() == bundle]
    info = (proc / "fdinfo" / fd.name).read_text()
    assert int(re.search(r"flags:\s+(\d+)", info)[1], 8) & os.O_ACCMODE == os.O_RDONLY
    assert "lock:" not in info
    assert bundle.stat().st_ctime_ns == before.st_ctime_ns

    node.write("opt/app/h.h", "#define V 2\n")
    expected = direct.compile_source(kernel(2), "k.cu").cubin
    assert node.compile(node.work / "opt/app/k.cu") == (expected, "compiled")


def test_a_bundle_hits_for_another_user_on_another_host(cache, other):
    unshare = ["unshare", "--user", "--map-user=4242", "--uts", "--keep-caps"]
    if subprocess.run([*unshare, "hostname", "other"], capture_output=True, check=False).returncode:
        pytest.skip("user namespaces are not available")
    two_kernels(cache)
    line = compile_command("k1.cu", "--arch", "sm_90", "-v")
    script = f"hostname other; id -u; {line}; {CUBINCTL} stop"
    done = other.run([*unshare, "sh", "-ec", script], env={"CUBIND_BUNDLE": "bundle"})
    assert done.stdout.startswith("4242\n")
    assert "(sm_90): bundle" in done.stderr


def test_several_bundles_with_variants_of_one_key(cache, other):
    cache.write("k.cu", INCLUDER)
    codes = {}
    for name, values in (("first", (1, 2)), ("second", (2, 3))):
        cache.ctl("clear")
        for value in values:
            cache.write("h.h", f"#define V {value}\n")
            codes[value] = cache.compile("k.cu")[0]
        assert len(export(cache, name)) == 2

    other.start("--bundle", "first", "--bundle", "second")
    for value, code in codes.items():
        cache.write("h.h", f"#define V {value}\n")
        assert other.compile("k.cu") == (code, "bundle")
    assert len(set(codes.values())) == 3


def test_import_merges(cache, other):
    two_kernels(cache)
    other.compile("k1.cu")
    other.compile(source(cache, "own.cu", kernel(3)))
    for _ in range(2):
        assert other.ctl("import", "bundle").stdout == "2 entries imported\n"
        assert other.counts("entries") == (3,)
    assert other.compile("k2.cu") == cache.compile("k2.cu")
    other.stop()
    assert [other.compile(f"{name}.cu")[1] for name in ("k1", "k2", "own")] == ["cache"] * 3


def test_import_reaches_a_key_that_is_in_memory(cache, other):
    cache.write("k.cu", INCLUDER)
    cache.write("h.h", "#define V 1\n")
    other.compile("k.cu")
    cache.write("h.h", "#define V 2\n")
    code, _ = cache.compile("k.cu")
    export(cache, "bundle")
    other.ctl("import", "bundle")
    assert other.compile("k.cu") == (code, "cache")


def test_a_bundle_of_many_pages_through_a_pipe(cache, other):
    # A refused option is the cheapest result that there is.
    files = [cache.write(f"k{i}.cu", "") for i in range(300)]
    cache.ctl("compile", *files, "--arch", "sm_90", "--", "--no-such-option", status=1)
    cache.run(["sh", "-c", f"{CUBINCTL} export - | cat >bundle"])
    assert len(bundle_entries((cache.work / "bundle").read_bytes())) == 300
    other.ctl("import", "bundle")
    assert other.counts("entries") == (300,)


def test_filters_by_arch_and_age(cache, other):
    cache.write("k.cu", kernel(1))
    cache.ctl("compile", "k.cu", "--arch", "sm_80,sm_90,sm_90a,compute_90")
    assert len(export(cache, "b", "--arch", "sm_90")) == 3
    assert len(export(cache, "b", "--arch", "sm_90a,80")) == 2
    assert "nothing to export" in cache.ctl("export", "b", "--arch", "sm_100", status=1).stderr
    assert other.ctl("import", "b").stdout == "2 entries imported\n"
    cache.write("empty", make_bundle([]))
    assert other.ctl("import", "empty").stdout == "0 entries imported\n"
    assert len(export(cache, "b", "--max-age", "1h")) == 4

    time.sleep(0.5)
    since = time.time()
    cache.compile("k.cu", arch="sm_80")
    age = f"{time.time() - since + 0.4:.3f}"
    assert cache.ctl("export", "b", "--max-age", age, status=None).stdout[:1] in ("", "1")
    assert "nothing to export" in cache.ctl("export", "b", "--max-age", "1ms", status=1).stderr
    assert "--max-age takes a time" in cache.ctl("export", "b", "--max-age", "old", status=2).stderr


def test_a_record_picks_its_own_variants(cache, other):
    cache.write("k.cu", INCLUDER)
    cache.write("h.h", "#define V 1 /* another project's */\n")
    cache.compile("k.cu")
    cache.write("h.h", "#define V 2\n")
    record(cache, "r", compile_command("k.cu", "--arch", "sm_80"))
    cache.ctl("prewarm", "r", "--arch", "sm_90,sm_100")
    before = cache.counts("hits", "misses", "compiles")

    assert len(export(cache, "all", "--record", "r")) == 3
    assert len(export(cache, "one", "--record", "r", "--arch", "sm_90")) == 1
    done = cache.ctl("export", "none", "--record", "r", "--arch", "sm_86", status=1)
    assert "the cache lacks 1 of the recorded requests" in done.stderr
    assert cache.counts("hits", "misses", "compiles") == before

    other.start("--bundle", "all")
    assert export(other, "again", "--record", "r", "--arch", "sm_90") == export(
        cache, "one", "--record", "r", "--arch", "sm_90"
    )
    assert other.compile("k.cu")[1] == "bundle"


def test_a_user_exports_only_their_own_and_imports_nothing(make_cache):
    need_root()
    alice, bob = as_user(61001), as_user(61002)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        os.chmod(work, 0o777)
        system = make_cache(work=work)
        system.bin = install_for_all(system.work)
        system.env["CUBIND_SOCKET"] = str(system.socket)
        system.start("--system")
        for value, user in enumerate((alice, alice, bob)):
            system.compile(source(system, f"k{value}.cu", kernel(value)), **user)

        assert system.ctl("export", "alices", **alice).stdout.startswith("2 entries")
        assert system.ctl("export", "bobs", **bob).stdout.startswith("1 entry")
        assert len(export(system, "all")) == 3
        assert "permission denied" in system.ctl("import", "all", status=1, **bob).stderr
        system.close()


def test_a_failed_export_keeps_the_old_file(cache):
    cache.write("bundle", "old")
    cache.ctl("export", "bundle", env={"CUBIND_DAEMON": "/bin/false"}, status=1)
    assert (cache.work / "bundle").read_text() == "old"
    assert not list(cache.work.glob("*.part"))
    assert "No space left" in cache.ctl("export", "/dev/full", status=1).stderr


def test_bad_bundles_change_nothing(cache, other):
    first, second = two_kernels(cache)
    good = (cache.work / "bundle").read_bytes()
    assert make_bundle([first, second]) == good
    unmountable = [
        (b"", "is not a cubind bundle"),
        (os.urandom(500), "is not a cubind bundle"),
        ((FIXTURES / "app.record").read_bytes(), "but a cubind record"),
        (good[:12] + b"\2" + good[13:], "version 2 of the bundle format"),
        (good[:-1], "damaged or cut short"),
        (good + b"\0", "damaged or cut short"),
        (good[:100] + good[101:], "damaged or cut short"),
        (flipped(good, len(good) - 50), "damaged or cut short"),
    ]
    for data, words in [
        *unmountable,
        (flipped(good, len(first) + 200), "checksum of entry 2 is wrong"),
        (make_bundle([first, flipped(second, 200)]), "is damaged"),
        (make_bundle([first, second[:60]]), "is cut short"),
    ]:
        cache.write("bad", data)
        assert words in other.ctl("import", "bad", status=1).stderr
    assert other.counts("entries") == (0,)
    assert "not a regular file" in other.ctl("import", "/dev/zero", status=1).stderr

    other.stop()
    for data, words in unmountable:
        cache.write("bad", data)
        assert words in other.run([CUBIND, "--bundle", "bad"], status=1).stderr
    assert other.compile("k1.cu")[1] == "compiled"


def test_bad_entries_of_a_mounted_bundle_are_counted_misses(cache, other):
    first, second = two_kernels(cache)
    cache.write("bad", make_bundle([flipped(first, 200), first], [first[16:48], second[16:48]]))
    other.start("--bundle", "bad")
    for name in ("k1.cu", "k2.cu"):
        assert other.compile(name) == (cache.compile(name)[0], "compiled")
    assert other.counts("corrupt", "bundle_hits") == (2, 0)
    assert re.search("an entry of .*bad is damaged", other.log.read_text())


def test_a_bundle_that_changes_under_the_daemon(cache, other):
    two_kernels(cache)
    shutil.copy(cache.work / "bundle", cache.work / "mounted")
    other.start("--bundle", "mounted")
    with open(cache.work / "mounted", "r+b") as mounted:
        os.unlink(mounted.name)
        assert other.compile("k1.cu")[1] == "bundle"
        mounted.truncate(0)
    assert other.compile("k2.cu") == (cache.compile("k2.cu")[0], "compiled")


def test_trusted_keys_demand_a_signature(cache, other, make_cache):
    sign, trust = keygen(cache, "ours")
    foreign_sign, _ = keygen(cache, "theirs")
    _, spare_trust = keygen(cache, "spare")
    entries = {"unsigned": two_kernels(cache)}
    for name, flags in (("foreign", foreign_sign), ("signed", sign)):
        cache.stop()
        cache.start(*flags)
        entries[name] = export(cache, name)
    good, second = entries["signed"]

    other.start(*spare_trust, *trust)
    bad = {
        "is not signed": entries["unsigned"][1],
        "not trusted": entries["foreign"][1],
        "false signature": forged(second),
    }
    for words, entry in bad.items():
        cache.write("bad", make_bundle([good, entry]))
        assert words in other.ctl("import", "bad", status=1).stderr
    assert other.counts("entries") == (0,)

    other.stop()
    cache.write("bad", make_bundle([good, *bad.values()]))
    other.start(*trust, "--bundle", "bad")
    assert [other.compile(f"k{value}.cu")[1] for value in (1, 2)] == ["bundle", "compiled"]
    assert other.counts("bundle_refused") == (3,)
    other.ctl("import", "signed")

    # With no trusted key, the owner's word is enough.
    assert make_cache("third", CUBIND_BUNDLE="foreign").compile("k2.cu")[1] == "bundle"


def test_openssl_verifies_a_signature_as_documented(cache):
    sign, trust = keygen(cache, "key")
    cache.start(*sign)
    entry = two_kernels(cache)[0]
    cache.write("statement", entry[:16] + entry[-96:-64])
    cache.write("signature", entry[-64:])
    command = "openssl pkeyutl -verify -pubin -rawin -in statement -sigfile signature -inkey"
    assert "Successfully" in cache.run([*command.split(), trust[1]]).stdout


def test_keygen(cache):
    cache.ctl("keygen", "k")
    secret, public = cache.work / "k.key", cache.work / "k.pub"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert cache.run(["openssl", "pkey", "-in", secret, "-pubout"]).stdout == public.read_text()

    before = secret.read_text()
    assert "File exists" in cache.ctl("keygen", "k", status=1).stderr
    assert secret.read_text() == before
    cache.write("half.pub", "kept")
    cache.ctl("keygen", "half", status=1)
    assert not (cache.work / "half.key").exists()

    cache.run(["openssl", "genpkey", "-algorithm", "x25519", "-out", "wrong.key"])
    for flag, file, words in [
        ("--sign-key", public, "is not a secret Ed25519 key"),
        ("--sign-key", "wrong.key", "is not a secret Ed25519 key"),
        ("--trust-key", secret, "only public Ed25519 keys"),
        ("--trust-key", "half.pub", "only public Ed25519 keys"),
        ("--trust-key", "absent", "No such file"),
    ]:
        done = cache.run([CUBIND, flag, file], status=1)
        assert words in done.stderr
        assert before.splitlines()[1] not in done.stderr


def test_files_of_the_first_format_still_open(cache):
    """Never rewrite these fixtures: add a directory for a new format."""
    cache.start("--trust-key", FIXTURES / "signer.pub", "--bundle", FIXTURES / "app.bundle")
    assert cache.ctl("import", FIXTURES / "app.bundle").stdout == "3 entries imported\n"
    assert cache.counts("entries") == (3,)
    # The record leads to the bundle's entries, though its compiler is not here.
    assert len(export(cache, "b", "--record", FIXTURES / "app.record")) == 3
    done = cache.ctl("prewarm", FIXTURES / "app.record", "--toolkit", direct.toolkit_root())
    assert done.stdout.startswith("3 built, 0 already cached, 0 failed")


@pytest.mark.parametrize(
    ("owner", "group", "mode", "signed", "kernel_origin", "ptxas_outcome"),
    [
        (0, 0, 0o664, False, "bundle", "hit"),
        (ALICE, ALICE, 0o644, False, "bundle", "miss"),
        (0, ALICE, 0o664, False, "compiled", "miss"),
        (0, 0, 0o666, False, "compiled", "miss"),
        (ALICE, ALICE, 0o666, True, "bundle", "hit"),
    ],
)
def test_without_a_trusted_key_a_bundle_is_believed_as_its_file_is(
    cache, make_cache, owner, group, mode, signed, kernel_origin, ptxas_outcome
):
    need_root()
    sign, trust = keygen(cache, "builder")
    cache.start(*sign)
    cache.write("k.cu", kernel(1))
    cache.write("k.ptx", wire.ptx_storing(1))
    ptxas = [programs.tool("ptxas"), "-arch=sm_90", "k.ptx", "-o", "k.cubin"]
    want, _ = cache.compile("k.cu")
    programs.expect("miss", cache, ptxas)
    bundle = cache.work / "app.bundle"
    cache.ctl("export", bundle)
    os.chown(bundle, owner, group)
    bundle.chmod(mode)

    node = make_cache("node")
    node.start("--bundle", bundle, *(trust if signed else ()))
    assert node.compile("k.cu") == (want, kernel_origin)
    programs.expect_plain_result(ptxas_outcome, node, ptxas)
    if ptxas_outcome == "miss":
        node.logs("sign it and give a --trust-key")

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from cube_magic.backends.cuda import nvrtc
from cube_magic.runtime.system import cache
from tests.runtime.kernels import kernels

KEY = ("kind", "text")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path))
    return tmp_path


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_it_builds_once_for_each_key():
    built = []
    for key in (("ab", "c"), ("a", "bc"), ("ab", b"c")):
        assert cache.fetch(key, lambda key=key: built.append(key) or key[0].encode()) == key[0].encode()
    assert built == [("ab", "c"), ("a", "bc")]


def test_the_default_is_the_platforms_cache_folder(monkeypatch):
    platformdirs = pytest.importorskip("platformdirs")
    monkeypatch.delenv("CUBE_CACHE_DIR")
    assert cache.folder().is_relative_to(platformdirs.user_cache_path())


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?", lambda b: b + b"0"]
)
def test_a_corrupt_entry_is_rebuilt(folder, damage):
    cache.store(KEY, b"right")
    (entry,) = files(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch(KEY, lambda: b"rebuilt") == cache.load(KEY) == b"rebuilt"


def test_an_entry_under_another_name_is_a_miss(folder):
    cache.store(KEY, b"right")
    cache.store(("other",), b"wrong")
    cache._path(("other",)).replace(cache._path(KEY))
    assert cache.load(KEY) is None


def test_a_folder_that_cannot_be_made_is_only_a_miss(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setenv("CUBE_CACHE_DIR", str(folder / "file"))
    assert cache.fetch(KEY, lambda: b"built") == b"built"


def test_a_read_only_cache_is_still_read(monkeypatch):
    cache.store(KEY, b"kept")

    def refuse(*args, **kwargs):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(tempfile, "mkstemp", refuse)
    assert (cache.load(KEY), cache.fetch(("new",), lambda: b"built")) == (b"kept", b"built")


def python(code):
    return subprocess.Popen([sys.executable, "-c", f"from cube_magic.runtime.system import cache\n{code}"])


@pytest.mark.skipif(sys.platform == "win32", reason="limits a file's size with setrlimit")
@pytest.mark.parametrize("killed", [False, True], ids=["full disk", "kill in mid-write"])
def test_a_write_that_stops_halfway_leaves_the_old_entry(folder, killed):
    cache.store(KEY, b"old")
    writer = python(
        "import resource, signal\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
        f"signal.signal(signal.SIGXFSZ, signal.{'SIG_DFL' if killed else 'SIG_IGN'})\n"
        f"cache.store({KEY}, bytes(100_000))"
    )
    assert (writer.wait() != 0) == killed
    assert cache.load(KEY) == b"old" and len(files(folder)) == 1 + killed


def test_processes_that_write_read_and_trim_at_once_see_only_whole_entries():
    code = (
        "cache.SHARDS, cache.LIMIT = 1, 150_000\n"
        "for i in range(300):\n"
        "    data = bytes([i % 5]) * 50_000\n"
        "    assert cache.fetch([str(i % 5)], lambda: data) == data"
    )
    assert [process.wait() for process in [python(code) for _ in range(3)]] == [0, 0, 0]


def test_the_least_recently_used_go_first(folder, monkeypatch):
    monkeypatch.setattr(cache, "SHARDS", 1)
    monkeypatch.setattr(cache, "LIMIT", 3500)
    for age, name in enumerate("abc"):
        cache.store([name], bytes(1000))
        os.utime(cache._path([name]), (age, age))
    cache.load(["a"])
    cache.store(["d"], bytes(1000))
    assert [name for name in "abcd" if cache.load([name])] == ["a", "c", "d"]


def test_it_stays_within_its_limit(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 200_000)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda i: cache.store([str(i)], bytes(1000)), range(600)))
    assert 100_000 < sum(path.stat().st_size for path in files(folder)) <= 200_000


@pytest.mark.skipif(not nvrtc.available(), reason="needs NVRTC")
def test_a_cubin_is_keyed_by_its_code_its_flags_and_the_compiler(monkeypatch):
    built, build = [], nvrtc.build
    monkeypatch.setattr(nvrtc, "build", lambda *args: built.append(1) or build(*args))

    def compiled(K=1, **options):
        k = kernels()
        k.globals["K"] = K
        return k.store_k.options(**options).compile()

    first = compiled()
    assert first.cubin.startswith(b"\x7fELF") and first.registers > 0
    assert (compiled().cubin, compiled().registers, len(built)) == (first.cubin, first.registers, 1)
    assert first.cubin not in (compiled(K=2).cubin, compiled(arch="sm_75").cubin)
    assert compiled(fast_math=True).cubin and len(built) == 4
    patched = (*nvrtc.version(), 1)
    monkeypatch.setattr(nvrtc, "version", lambda: patched)
    assert compiled().cubin and len(built) == 5

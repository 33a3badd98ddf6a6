"""The cache saves compilations, and can do no harm."""

import subprocess
import sys
from unittest import mock

import pytest
from support import load, start

import taijax as ti
from taijax.jax_backend.host import disk_cache
from taijax.jax_backend.xla_cpu.in_place import Client

SOURCE = """
x = ti.field({kind}, {size})
@ti.func
def step(i):
    return {step} * i
@ti.kernel
def k(at: int):
    for i in x:
        x[i] += step(i)
    x[at] = 7{padding}
    x[at - 1] += x[at + 1]
"""


def run(folder, options=None, at=1, **changes):
    """The field, and how many programs were compiled."""
    start("jax", **{"offline_cache": True, "offline_cache_file_path": folder, **(options or {})})
    names = load(SOURCE.format(**{"kind": "int", "size": 4, "step": 2, "padding": "", **changes}))
    with mock.patch.object(Client, "compile", autospec=True, side_effect=Client.compile) as compiled:
        names["k"](at)
        return names["x"].to_numpy().tolist(), compiled.call_count


def test_a_second_program_compiles_nothing(tmp_path):
    assert [run(tmp_path), run(tmp_path)] == [([4, 7, 4, 6], 1), ([4, 7, 4, 6], 0)]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"step": 3}, [6, 7, 6, 9]),
        ({"size": 5}, [4, 7, 4, 6, 8]),
        ({"kind": "float", "step": 0.5}, [1, 7, 1, 1.5]),
        *(({"options": x}, [4, 7, 4, 6]) for x in ({"debug": True}, {"fast_math": False}, {"schedule": "lane"})),
    ],
)
def test_no_entry_is_stale(tmp_path, changes, expected):
    run(tmp_path)
    assert run(tmp_path, **changes) == (expected, 1)


def test_another_compiler_has_other_entries(tmp_path):
    run(tmp_path)
    with mock.patch.object(disk_cache, "_compiler", return_value=b"another"):
        assert run(tmp_path)[1] == 1


def test_a_fault_names_the_line_where_the_code_now_is(tmp_path):
    run(tmp_path)
    with pytest.raises(ti.UndefinedBehaviour, match=r":13: in k: an index is outside"):
        run(tmp_path, at=0, padding="\n\n")
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-9], lambda x: x[:999] + bytes([x[999] ^ 1]) + x[1000:]]
)
def test_a_damaged_entry_is_replaced(tmp_path, damage):
    run(tmp_path)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(tmp_path), run(tmp_path)] == [([4, 7, 4, 6], 1), ([4, 7, 4, 6], 0)]


def test_a_folder_that_cannot_be_made_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache") == ([4, 7, 4, 6], 1)


def test_turned_off_it_touches_nothing(tmp_path):
    run(tmp_path, {"offline_cache": False})
    assert not any(tmp_path.iterdir())


def test_only_its_own_old_entries_go(tmp_path):
    (other := tmp_path / "notes.txt").write_bytes(bytes(1000))
    cache = disk_cache.DiskCache(tmp_path, most_bytes=500)
    for key in "abcde":
        cache.put(key, bytes(200))
    assert other.exists()
    assert (sum(cache.get(key) is not None for key in "abcde"), cache.get("e")) == (2, bytes(200))


def test_processes_may_share_a_folder(tmp_path):
    (script := tmp_path / "script.py").write_text(
        f"import taijax as ti\nti.init(offline_cache=True, offline_cache_file_path={str(tmp_path / 'cache')!r})\n"
        + SOURCE.format(kind="int", size=1 << 20, step=2, padding="")
        + "k(1)\nassert x[1000] == 2000"
    )
    for count in 2, 1:
        started = [subprocess.Popen([sys.executable, script], stderr=subprocess.PIPE) for _ in range(count)]
        assert [(process.communicate()[1], process.returncode) for process in started] == [(b"", 0)] * count
    assert len(list((tmp_path / "cache").iterdir())) == 1

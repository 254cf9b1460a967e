"""The compilation cache's directory: which entries are trusted, and which are evicted."""

import json
import os
import platform
import shutil
import stat
import subprocess
import sys

import pytest

from slu_prob.inference.runtime import cache

OTHER_USER_ID = 54321
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a file's owner")

# Prints whether the function was traced, and whether JAX loaded its executable from the cache.
SCRIPT = """
import json, sys
import jax, numpy as np
from slu_prob.inference.structured.linear_chain import forward_backward
from slu_prob.inference.runtime.cache import enable_compilation_cache

enable_compilation_cache()
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
scan = jax.lax.scan
jax.lax.scan = lambda *arguments, **options: events.append("traced") or scan(*arguments, **options)
jax.block_until_ready(forward_backward(np.ones((2, 2)), np.ones((2, 2)), np.zeros((2, 1), int)))
print(json.dumps(["traced" in events, "/jax/compilation_cache/cache_hits" in events]))
"""
COLD, WARM = [True, False], [False, True]


def run_script(home, *, launcher=(), prelude="", **variables):
    excluded = "HOME", "XDG_CACHE_HOME", "JAX_COMPILATION_CACHE_DIR"
    environment = {name: value for name, value in os.environ.items() if name not in excluded}
    environment |= variables | ({"HOME": str(home)} if home else {})
    command = [*launcher, sys.executable, "-c", prelude + SCRIPT]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, umask=0o002)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout), process.stderr


def test_the_default_directory_is_private_and_world_writable_entries_are_not_loaded(tmp_path):
    directory = tmp_path / ".cache" / "slu-prob" / "compiled"
    directory.mkdir(parents=True)
    directory.chmod(0o777)
    assert run_script(tmp_path) == (COLD, "")
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert run_script(tmp_path) == (WARM, "")
    for entry in directory.iterdir():
        entry.chmod(0o666)
    result, messages = run_script(tmp_path)
    assert result == COLD
    assert "deleted 2 entries" in messages


def test_a_configured_directory_that_others_can_write_is_not_used(tmp_path):
    tmp_path.chmod(0o777)
    result, messages = run_script(None, JAX_COMPILATION_CACHE_DIR=str(tmp_path))
    assert result == COLD
    assert messages.count("\n") == 1
    assert f"{tmp_path} is not used: other users can write to it" in messages
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("home", ["unwritable", "missing"])
def test_an_unusable_home_directory_only_disables_the_cache(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "file").touch()  # not even root can create a directory in it
    prelude = "import pwd; pwd.getpwuid = {}.__getitem__"
    assert run_script(file if home == "unwritable" else None, prelude=prelude) == (COLD, "")
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.full
def test_an_executable_for_another_processor_is_not_loaded(tmp_path):
    if platform.machine() != "x86_64" or not (emulator := shutil.which("qemu-x86_64")):
        pytest.skip("needs qemu-x86_64, to emulate another processor")
    assert run_script(tmp_path)[0] == COLD
    launcher = emulator, "-cpu", "Haswell"
    assert run_script(tmp_path, launcher=launcher)[0] == [False, False]  # StableHLO is portable
    assert run_script(tmp_path, launcher=launcher)[0] == WARM


def write_entry(path, mode=0o644, content=b"code"):
    path.write_bytes(content)
    path.chmod(mode)


@pytest.mark.parametrize(("mode", "trusts_group_writable"), [(0o700, True), (0o755, False)])
def test_only_untrusted_entries_are_deleted(mode, trusts_group_writable, tmp_path):
    tmp_path.chmod(mode)
    write_entry(tmp_path / "private-cache")
    write_entry(tmp_path / "group-cache", 0o664)
    write_entry(tmp_path / "world-cache", 0o646)
    write_entry(tmp_path / "world.export", 0o646)
    write_entry(tmp_path / "empty-cache", content=b"")
    write_entry(tmp_path / "truncated-cache", content=bytes(8192))
    write_entry(tmp_path / "notes.txt", 0o666)
    (tmp_path / "link-cache").symlink_to("notes.txt")
    cache._secure_directory(tmp_path)
    expected = {"private-cache", "notes.txt", *["group-cache"] * trusts_group_writable}
    assert {path.name for path in tmp_path.iterdir()} == expected


@requires_root
def test_another_users_entry_is_deleted_and_their_directory_is_rejected(tmp_path):
    write_entry(entry := tmp_path / "foreign-cache")
    (directory := tmp_path / "foreign").mkdir(0o700)
    for path in entry, directory:
        os.chown(path, OTHER_USER_ID, -1)
    cache._secure_directory(tmp_path)
    assert not entry.exists()
    with pytest.raises(PermissionError, match="another user"):
        cache._secure_directory(directory)


def test_a_directory_that_others_can_replace_is_rejected(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.raises(PermissionError, match="replace"):
        cache._secure_directory(tmp_path / "cache")
    tmp_path.chmod(0o777 | stat.S_ISVTX)  # like /tmp
    assert cache._secure_directory(tmp_path / "cache") == {}


@pytest.mark.parametrize(
    ("max_bytes", "max_entries", "expected"),
    [(30, 3, {"read", "written", "old"}), (25, 3, {"read", "written"}), (30, 1, {"read"})],
)
def test_the_least_recently_used_entries_are_evicted(max_bytes, max_entries, expected, tmp_path):
    for name, times in {"read": (9, 1), "old": (2, 2), "written": (3, 8)}.items():
        write_entry(tmp_path / name, content=bytes(10))
        os.utime(tmp_path / name, times)
    entries = {str(path): path.stat() for path in tmp_path.iterdir()}
    cache.evict_entries(entries, max_bytes, max_entries)
    assert {path.name for path in tmp_path.iterdir()} == expected


def test_importing_the_models_enables_the_cache_and_importing_kernels_does_not(tmp_path):
    script = (
        "import jax, slu_prob.inference.samplers.hmm.kernel\n"
        "print(jax.config.jax_compilation_cache_dir)\n"
        "import slu_prob.models\n"
        "print(jax.config.jax_compilation_cache_dir)"
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.splitlines() == ["None", str(tmp_path / "slu-prob" / "compiled")]

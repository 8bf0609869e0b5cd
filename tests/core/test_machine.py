import builtins
import os
from pathlib import Path

import pytest

from fastreg.runtime import machine

CGROUPS = {
    "v1": {"cpu/cpu.cfs_quota_us": 100000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 1 << 30},
    "v2": {"cpu.max": "100000 100000", "memory.max": 1 << 30},
}


@pytest.mark.parametrize("version", CGROUPS)
def test_the_limits_of_a_container_are_obeyed(version, tmp_path, monkeypatch):
    for name, text in CGROUPS[version].items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")

    def moved(function):
        def call(path, *args, **options):
            inside = str(path).startswith("/sys/fs/cgroup")
            return function(str(path).replace("/sys/fs/cgroup", str(tmp_path)) if inside else path, *args, **options)

        return call

    for owner, name, function in (builtins, "open", open), (os.path, "exists", os.path.exists), (machine, "Path", Path):
        monkeypatch.setattr(owner, name, moved(function))
    assert (machine._cpu_quota.__wrapped__(), machine.memory_bytes.__wrapped__()) == (1, 1 << 30)

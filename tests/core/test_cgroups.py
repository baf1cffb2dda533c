import math

import pytest

from cvmatch.core import cgroups


@pytest.fixture
def system(tmp_path, monkeypatch):
    def write(membership, mount, files):
        files |= {"cgroup": membership, "mountinfo": f"36 27 0:32 {mount.format(tmp_path)}\n"}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    return write


def test_the_tightest_group_above_the_process_counts_less_its_use(system):
    files = {
        "slice/memory.max": 1000,
        "slice/memory.current": 900,
        "slice/memory.stat": "anon 600\nfile 300\nactive_file 100\ninactive_file 150",
        "slice/cpu.max": "150000 100000",
        "slice/job/memory.max": 500,
        "slice/job/memory.current": 10,
        "slice/job/step/memory.max": "max",
        "slice/job/step/cpu.max": "max 100000",
        "other/memory.max": 1,
    }
    system("0::/slice/job/step", "/ {} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate", files)
    assert (cgroups.memory_left(), cgroups.core_quota()) == (350, 1.5)


def test_version_1_in_a_container_that_sees_part_of_the_tree(system):
    files = {
        "memory.limit_in_bytes": 2**63 - 4096,
        "cpu.cfs_quota_us": -1,
        "cpu.cfs_period_us": 100000,
        "job/memory.limit_in_bytes": 1000,
        "job/memory.usage_in_bytes": 700,
        "job/memory.stat": "inactive_file 5\ntotal_inactive_file 200",
    }
    system("5:pids:/\n4:cpu,memory:/docker/a1/job", "/docker/a1 {} ro - cgroup cgroup rw,cpu,memory", files)
    assert (cgroups.memory_left(), cgroups.core_quota()) == (500, math.inf)


def test_other_systems_set_no_limit(system):
    assert cgroups.memory_left() == cgroups.core_quota() == math.inf

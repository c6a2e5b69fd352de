"""A task counts in every matching cgroup above it, however far above."""

import pytest

from harness.installed import installed, set_of
from harness.truth import assert_counted

pytestmark = [pytest.mark.tracepoints, pytest.mark.cgroup2, pytest.mark.group("cgroups")]


@pytest.mark.parametrize("engine", ["auto", "perf"])
@pytest.mark.parametrize("made", ["before", "after"])
@pytest.mark.parametrize("depth", [40, 300])
def test_a_task_far_down(daemon, workload, cgroup, engine, made, depth):
    starter = workload()
    names = ["/".join("d" * level) for level in range(1, depth + 1)]
    if made == "before":
        cgroup.child(names[-1])
    d = installed(daemon, set_of("literal", f"cgroup = {cgroup}", engine=engine),
                  set_of("glob", f"cgroup = {cgroup}/*", engine=engine),
                  set_of("rows", f"cgroup = {cgroup}/**", "by = cgroup", engine=engine))
    levels = [cgroup.child(name) for name in names]
    starter.run("in-cgroup", levels[-1].path, "getppid", 1000)
    starter.run("in-cgroup", levels[9].path, "getppid", 7)
    assert_counted(d, "literal", 1007, engine)
    assert_counted(d, "glob", 1007, engine)
    assert_counted(d, "rows", {**dict.fromkeys(levels, 1000), **dict.fromkeys(levels[:10], 1007)},
                   engine)

"""The lint that keeps includes pointing one way."""

import subprocess
import sys

import pytest

from harness.paths import SOURCE
from harness.wait import TIMEOUT

ONE_WAY = {"a.h": "", "a.c": '#include "a.h"\n#include "b.h"\nint x = part(1);\n',
           "b.h": '/*\n#include "a.h"\n*/\n', "b.c": '#include "b.h"\n',
           "part.c": '#include "b.h"\nint part(int x)\n{\n}\n'}


@pytest.mark.parametrize("file, cycle", [
    (None, set()),
    ("b.c", {"src/a.c includes src/b.h", "src/b.c includes src/a.h"}),
    ("part.c", {"src/a.c uses part() of src/part.c", "src/part.c includes src/a.h"}),
])
def test_a_cycle_is_named(tmp_path, file, cycle):
    (tmp_path / "src").mkdir()
    for name, text in ONE_WAY.items():
        (tmp_path / "src" / name).write_text('#include "a.h"\n' * (name == file) + text)
    result = subprocess.run([sys.executable, SOURCE / "tools/include_cycles.py", "src"],
                            cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT)
    assert (result.returncode, result.stderr) == (1 if cycle else 0, "")
    found = [set(line.removeprefix("cycle: ").split("; ")) for line in result.stdout.splitlines()]
    assert cycle in found if cycle else found == []

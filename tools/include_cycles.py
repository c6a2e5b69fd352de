"""Fails if modules depend on each other in a circle: include_cycles.py FOLDER...

A module is a header with its .c file. A .c file without a header of its own is a module too, and
to use one of its functions counts as including it, so a circle cannot hide behind a shared header.
"""

import re
import sys
from collections import defaultdict, deque
from pathlib import Path

INCLUDE = re.compile(r'^#\s*include\s+"([^"]+)"', re.M)
# clang-format starts a definition in the first column, and gives its brace a line of its own.
DEFINITION = re.compile(r"^(?!static\b)\w[^\n;(){}]*?(\w+)\([^;{}]*\)\n\{", re.M)
COMMENT = re.compile(r"/\*.*?\*/", re.S)
# Not a member, as in "job->run".
NAME = re.compile(r"(?<![.>\w])\w+")


def find_includes(path, text, folders, texts):
    """The project's headers that a file names. Generated ones are not among them."""
    for name in INCLUDE.findall(text):
        candidates = (folder / name for folder in [path.parent, *folders])
        if header := next((each for each in candidates if each in texts), None):
            yield header


def module_of(path, texts):
    return path.with_suffix(".h") if path.with_suffix(".h") in texts else path


def build_graph(folders):
    """graph[module][other module] says why the first depends on the second."""
    texts = {path: COMMENT.sub("", path.read_text())
             for folder in folders for path in sorted(folder.rglob("*.[ch]"))}
    headerless = {function: path for path, text in texts.items()
                  if module_of(path, texts).suffix == ".c"
                  for function in DEFINITION.findall(text) if function != "main"}
    graph = defaultdict(dict)
    for path, text in texts.items():
        module = module_of(path, texts)
        for header in find_includes(path, text, folders, texts):
            graph[module].setdefault(header, f"{path} includes {header}")
        if path.suffix == ".c":
            for name in sorted(headerless.keys() & set(NAME.findall(text))):
                other = headerless[name]
                graph[module].setdefault(other, f"{path} uses {name}() of {other}")
        graph[module].pop(module, None)
    return dict(graph)


def shortest_cycle(graph, start):
    """The steps that lead from a module back to it, or None."""
    queue, seen = deque([(start, [])]), set()
    while queue:
        module, steps = queue.popleft()
        for other, step in graph.get(module, {}).items():
            if other == start:
                return [*steps, step]
            if other not in seen:
                seen.add(other)
                queue.append((other, [*steps, step]))
    return None


def main(folders):
    graph = build_graph(folders)
    cycles = {frozenset(cycle): cycle for module in graph
              if (cycle := shortest_cycle(graph, module))}
    for cycle in cycles.values():
        print("cycle:", "; ".join(cycle))
    return 1 if cycles else 0


if __name__ == "__main__":
    folders = [Path(name) for name in sys.argv[1:]]
    if not folders or not all(folder.is_dir() for folder in folders):
        sys.exit(__doc__)
    sys.exit(main(folders))

"""The manual agrees with the product. test_check.py has the config examples."""

import re
import shlex
import subprocess
import time

import pytest

from harness import SOURCE, TIMEOUT, Daemon, binary, counterctl, workload_path
from harness.past import DAY, HOUR, Past
from harness.terminal import Terminal

PAGES = [*sorted(SOURCE.glob("*.md")), *sorted(SOURCE.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
COMMAND = re.compile(r"(?:\$ )?(?:sudo )?((?:\w+=\S+ )*counterctl [^\[]+)")
PLACEHOLDERS = {"SET": "system", "COMMAND": "true", "EVENT": "sched:sched_switch",
                "FILTER": "prev_pid > 1", "T": "03:12", "...": "page-faults"}


def page(name):
    return (SOURCE / name).read_text()


def prose(path):
    return FENCE.sub("", path.read_text())


def commands():
    """From code blocks and from running text. A bare verb is a mention, not an example."""
    found = {}
    for path in PAGES:
        blocks = "".join(body for _, body in FENCE.findall(path.read_text())).splitlines()
        spans = [span.replace("\n", " ") for span in re.findall("`([^`]+)`", prose(path))]
        for text in blocks + [span for span in spans if len(span.split()) > 2]:
            if match := COMMAND.fullmatch(text):
                words = shlex.split(match[1], comments=True)
                found.setdefault(shlex.join(words), [PLACEHOLDERS.get(w, w) for w in words])
    return [pytest.param(words, id=text) for text, words in found.items()]


def zone_where_it_is_noon():
    """So that no time of day in an example is too recent to have anything after it."""
    return f"<NOON>{time.gmtime().tm_hour - 12}"


def two_days_of_services():
    """Has the sets and rows that the examples ask about."""
    past = Past(time.time() - 2 * DAY, commit=HOUR)
    for name, interval, *events in [("services", 2, "task-clock", "cpu-wait"),
                                    ("why", 30, "waiting")]:
        keys = "".join(f"event.{event} = task-clock\n" for event in events)
        past.set(name, keys + "cgroup = *\nby = cgroup", interval=interval)
        for key in "system.slice/redis.service", "system.slice/nginx.service", "migrate":
            past.row(name, key, dict.fromkeys(events, 10**9))
    past.run(2 * DAY - HOUR)
    return past


@pytest.fixture(scope="module")
def counterd(tmp_path_factory):
    """The shipped config, with the sets that the README and the how-to tell a reader to add."""
    blocks = FENCE.findall(page("README.md") + page("docs/howto.md"))
    added = "".join(body for kind, body in blocks if kind == "ini")
    added = re.sub(r"uprobe:\S+", f"uprobe:{workload_path()}:workload_function", added)
    store = two_days_of_services().store(tmp_path_factory.mktemp("store"))
    with Daemon(page("conf/counterd.conf") + added, env={"STATE_DIRECTORY": store}) as started:
        for name, description in started.sets().items():
            if description["historyUsec"]:
                started.tick(name)
        yield started


@pytest.mark.tracepoints
@pytest.mark.cgroup2
@pytest.mark.parametrize("words", commands())
def test_command_runs(counterd, words, tmp_path):
    start = words.index("counterctl")
    env = {"COUNTERD_SOCKET": counterd.socket, "COUNTERD_CONFIG_DIR": counterd.directory,
           "TZ": zone_where_it_is_noon(), **dict(word.split("=", 1) for word in words[:start])}
    arguments = words[start + 1:]
    (tmp_path / "benchmark").symlink_to("/bin/true")
    (tmp_path / "data").touch()
    if arguments[0] == "--file":
        arguments[1] = tmp_path / arguments[1]
        counterctl("save", arguments[1], env=env)
    if "top" in arguments:
        with Terminal(*arguments, env=env) as terminal:
            terminal.wait("q quit")
            terminal.press("q")
            assert terminal.status() == 0
        return
    if arguments[0] == "watch":
        arguments += ["--count", "1"]
    if arguments[-2:-1] == ["sleep"]:
        arguments[-1] = "0"
    counterctl(*arguments, env=env, cwd=tmp_path)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_resolve(path):
    broken = []
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", re.sub("`[^`]+`", "", prose(path))):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/(\w+\.md)", page("README.md")))
    assert {path.name for path in SOURCE.glob("docs/*.md")} <= linked


def verbs():
    found = re.findall(r"^  ([a-z]+) ", counterctl("--help").stdout, re.M)
    assert "watch" in found
    return found


def flags(text):
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", text))


def test_the_manual_has_every_verb_and_no_other():
    headings = re.findall(r"^### ([a-z]+(?:, [a-z]+)*)", page("docs/counterctl.md"), re.M)
    known = set(verbs())
    assert set(", ".join(headings).split(", ")) == known
    for path in PAGES:
        assert set(re.findall(r"`(?:sudo )?counterctl\s([a-z]+)", prose(path))) <= known, path


def test_the_manual_has_every_flag():
    common, *sections = re.split(r"^### ", page("docs/counterctl.md"), flags=re.M)
    missing = {}
    for verb in verbs():
        [text] = [text for text in sections if re.match(rf"(\w+, )?{verb}\b", text)]
        if (SOURCE / f"docs/{verb}.md").exists():
            text += page(f"docs/{verb}.md")
        if lacking := flags(counterctl(verb, "--help").stdout) - flags(common + text):
            missing[verb] = lacking
    assert missing == {}

    usage = subprocess.check_output([binary("daemon/counterd"), "--help"], text=True,
                                    timeout=TIMEOUT)
    assert {"--config"} <= flags(usage) <= flags(page("docs/counterd.md"))


def test_the_manual_has_every_key_and_no_other():
    table = re.search(r"\} keys\[\] = \{(.*?)^\};", page("lib/config/set_reader.c"), re.M | re.S)[1]
    section = page("docs/config.md").split("## The keys of a set")[1].split("\n## ")[0]
    first_cells = "".join(re.findall(r"^\|(.*?)\|", section, re.M))
    assert set(re.findall("`(.*?)(?:NAME)?`", first_cells)) == set(re.findall('"(.*?)"', table))

    # The daemon's keys are not a table, but the refusal of another one names them all.
    refusal = counterctl("check", "-", input="[daemon]\nzzzz = 1", status=1)
    named = re.search("takes only (.*)", refusal.stdout + refusal.stderr)[1]
    section = page("docs/config.md").split("## The daemon section")[1].split("\n## ")[0]
    assert re.findall(r"^\| `(.*?)`", section, re.M) == re.findall('"(.*?)"', named)

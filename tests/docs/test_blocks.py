"""Follow each page from top to bottom, as a reader would. pages.py lists the markers."""

import os
import re
import shlex
import subprocess
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.docs.pages import MARKERS, PAGES, blocks, read
from torchmedieval.cli import COMMANDS, execute
from torchmedieval.config.loading import load_config

DOWNLOADS = bool(os.environ.get("TORCHMEDIEVAL_TEST_DOWNLOADS"))
TRANSLATIONS = {"docs/tutorial.es.md": "docs/tutorial.md"}

OURS = re.compile(r"(?:\S*/)?(?:torchmedieval |python3? -m torchmedieval[ .])(.*)")
SHELL_SYNTAX = re.compile(r"[|<>;&$*]")
# These install, serve, test or measure, which is no job for a test.
NEVER_RUN = re.compile(
    r"(\w+=\S* )*(\S*/)?(pip|uv|git|cd|source|\.|apt-get|micromamba|tensorboard|pytest|\.ci/run"
    r"|python3? (-m (venv|pip|pytest|benchmarks\S*)|benchmarks/\S*))( |$)"
)
LEAVES_THE_MACHINE = re.compile(r"torchmedieval corpus|\w://|pretrained|slurm")
NUMBER = re.compile(r"[-+]?\d[\d,]*(?:\.\d+)?")


def commands(block):
    lines = block.code.replace("\\\n", " ").splitlines()
    lines = [re.sub(r"(^|\s)# .*", "", line).strip() for line in lines]
    parts = [part for line in lines for part in line.split(" && ")]
    return [part for part in parts if part and not NEVER_RUN.match(part)]


def our_arguments(command):
    """None unless it is a plain call of torchmedieval, which needs no process of its own."""
    ours = OURS.fullmatch(command)
    if ours and not SHELL_SYNTAX.search(re.sub(r"'.*?'|\".*?\"", "", command)):
        return shlex.split(ours[1])
    return None


def run(block, namespace):
    steps = [block.code] if block.language == "python" else commands(block)
    assert not LEAVES_THE_MACHINE.search("\n".join(steps)) or block.marker == "download", (
        f"{block.place}: mark this block as download or skip"
    )
    if block.language == "python":
        modules = re.findall(r"(?m)^(?:from|import) (\w+)", block.code)
        if all(find_spec(name) for name in modules if name == "datatrove"):  # an extra
            exec(compile(block.code, block.place, "exec"), namespace)
        return
    for command in steps:
        if (arguments := our_arguments(command)) is not None:
            status = execute(arguments)
        else:
            status = subprocess.run(["bash", "-c", command], stdin=subprocess.DEVNULL).returncode
        wanted = int(block.argument) if block.marker == "exit" else 0
        assert status == wanted, f"{block.place}: {command}"


def check_without_running(block):
    if block.language == "python":
        compile(block.code, block.place, "exec")
        return
    with pytest.MonkeyPatch.context() as patch:
        for name in COMMANDS:
            patch.setattr(import_module(f"torchmedieval.cli.{name}"), "run", lambda options: 0)
        for arguments in filter(None, map(our_arguments, commands(block))):
            assert execute(arguments) == 0, block.place


def same_line(shown, printed):
    """Spacing and the length of a rule may differ, and so may a figure's last digit."""

    def words(line):
        return re.sub("─+", "─", NUMBER.sub(" 0 ", line)).split()

    def close(ours, theirs):
        slack = 1.5 * 10.0 ** -len(ours.partition(".")[2]) if "." in ours else 0
        wanted = pytest.approx(float(ours.replace(",", "")), rel=1e-3, abs=slack)
        return float(theirs.replace(",", "")) == wanted

    figures = NUMBER.findall(shown), NUMBER.findall(printed)
    return words(shown) == words(printed) and all(map(close, *figures))


def check_output(block, printed):
    remaining = iter(printed.splitlines())
    for shown in filter(str.strip, "".join(block.parts).splitlines()):
        found = any(same_line(shown, line) for line in remaining)
        assert found, f"{block.place} shows\n{shown}\nbut the output is\n{printed}"


def follow(page_blocks, capfd):
    namespace, printed = {"__name__": "reader"}, None
    for block in page_blocks:
        assert block.marker in MARKERS, block.place
        left_out = block.marker == "skip" or (block.marker == "download" and not DOWNLOADS)
        if block.marker == "file":
            Path(block.argument).write_text(block.code, "utf-8")
        elif block.marker == "output":
            if printed is not None:
                check_output(block, printed)
        elif block.marker == "quote":
            source = "\n" + re.sub(r"(?m)^ +", "", read(block.argument))
            for part in block.parts:
                assert "\n" + re.sub(r"(?m)^ +", "", part) in source, block.place
        elif block.language == "yaml" and not left_out:
            Path("shown.yaml").write_text(block.code, "utf-8")
            load_config("shown.yaml")
        elif block.language in ("sh", "python") and left_out:
            check_without_running(block)
            printed = None
        elif block.language in ("sh", "python"):
            capfd.readouterr()
            run(block, namespace)
            printed = "".join(capfd.readouterr())


@pytest.mark.parametrize("page", [page for page in PAGES if page not in TRANSLATIONS])
def test_a_reader_can_follow_the_page(page, readers_folder, capfd):
    follow(blocks(page), capfd)


@pytest.mark.parametrize(("translation", "original"), TRANSLATIONS.items())
def test_a_translation_has_the_same_blocks(translation, original):
    def contents(page):
        return [(block.marker, block.argument, block.code) for block in blocks(page)]

    assert contents(translation) == contents(original) != []


@pytest.mark.parametrize(
    "page",
    [
        "```sh\ntorchmedieval predict missing.txt\n```",
        "<!-- test: skip -->\n```sh\ntorchmedieval predict --no-such-option\n```",
        "```sh\necho P 0.386\n```\n<!-- test: output -->\n```text\nP 0.396\n```",
        "<!-- test: quote torchmedieval/model.py -->\n```python\nreturn self.linear(y)\n```",
        "```sh\necho s3://bucket\n```",
    ],
)
def test_a_stale_page_is_caught(page, readers_folder, capfd):
    (readers_folder / "page.md").write_text(page, "utf-8")
    with pytest.raises(AssertionError, match=r"page\.md:\d"):
        follow(blocks(readers_folder / "page.md"), capfd)

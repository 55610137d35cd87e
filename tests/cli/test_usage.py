"""Help, refusals, escaping, completion and the manual."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.daemon import ROOT, program, wait_until
from support.pictures import photo, write_picture

SOURCE = ROOT / "client" / "gpuctl"


def commands_of(gpuctl):
    listing = gpuctl("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def examples_of(page):
    return [shlex.split(line)[1:] for line in page.split("Examples:\n")[1].split("\n\n")[0].splitlines()]


def test_version_is_the_daemons(gpuctl, daemon):
    assert gpuctl("--version").stdout == f"gpuctl {daemon.status()['version']}\n"


def test_every_command_has_help_without_a_daemon_and_is_in_the_manual(gpuctl):
    manual = (SOURCE / "gpuctl.1").read_text().replace("\\-", "-")
    names = commands_of(gpuctl)
    assert {"submit", "ops", "upload", "download", "free", "buffers", "stop"} <= set(names)
    for name in names:
        page = gpuctl("--socket", "nowhere", name, "--help").stdout
        assert page.startswith(f"Usage: gpuctl {name}") and page == gpuctl("help", name).stdout
        assert examples_of(page)
        assert f"\\fB{name}\\fR" in manual
        for flag in re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", page, re.MULTILINE):
            assert flag in manual


def test_every_op_has_help_with_examples_that_run(gpuctl, client):
    pixels = write_picture("photo.jpg", write_picture("photo.png", photo(20, 10)))
    Path("icons").mkdir()
    write_picture("icons/a.png", pixels)
    Path("frame.raw").write_bytes(bytes(1920 * 1080 * 3))
    Path("oil.csv").write_text("Day,Price\n1,5.5\n2,2\n")
    np.save("a.npy", pixels)
    np.save("b.npy", pixels)
    listing = gpuctl("ops").stdout
    for op in client.call("ops"):
        assert op["summary"] in listing
        page = gpuctl("submit", op["name"], "--help").stdout
        assert page == gpuctl("ops", op["name"]).stdout
        for param in op["params"]:
            assert f"--{param['name'].replace('_', '-')}" in page
            assert all(choice in page for choice in param["choices"])
        for example in examples_of(page):
            gpuctl(*example)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sumbit blur a.png", "did you mean submit?"),
        ("blur a.png", "ops follow gpuctl submit"),
        ("submit", "no op"),
        ("submit blur", "no input"),
        ("submit bulr a.png", "did you mean blur?"),
        ("submit blur --then grey a.png", "did you mean greyscale?"),
        ("submit sharpen a.png", "the ops are "),
        ("ops reduse", "did you mean reduce?"),
        ("submit blur --sgima 2 a.png", "did you mean --sigma?"),
        ("submit blur -sigma 2 a.png", "did you mean --sigma?"),
        ("submit blur a.png --ouput b.png", "did you mean --output?"),
        ("upload a a.png --colum 1", "did you mean --column?"),
        ("submit blur --then greyscale --sigma 2 a.png", "greyscale takes no --sigma, though blur does"),
        ("submit --sigma 2 blur a.png", "must follow an op"),
        ("submit blur a.png --sigma", "--sigma needs a value"),
        ("submit scan --exclusive=no a.png", "takes no value"),
        ("submit blur --sigma wide a.png b.png", '"wide"'),
        ("submit blur --radius 1.5 a.png b.png", "1.5"),
        ("submit blur --radius -1 a.png b.png", "from 0 to 1024"),
        ("submit blur --border mirror a.png b.png", "reflect101"),
        ("submit greyscale --weights 1,0 a.png b.png", "3 numbers"),
        ("submit map a.png b.png", "expr"),
        ("submit blur --then map -e 'x + * 2' a.png b.png", "column 5"),
        ("submit map -e 'x + y' a.png b.png", "y"),
        ("submit reduce --axis 3 a.png", "axis"),
        ("submit blur a.png" + " --then blur" * 64, "at most 64"),
        ("submit map -e x a.png" + " --with a.png" * 4, "y, z and w"),
        ("submit map -e x a.png --with-column 1 --with a.png", "must follow the --with"),
        ("submit crop a.png", "use slice --index"),
        ("submit slice 1:3 a.png", "slice needs --index"),
        ("submit stack a.png a.png", "--stack FILES"),
        ("submit --as a blur a.png", "must follow the first op"),
        ("submit blur --as Soft a.png b.png", "Soft"),
        ("submit blur --as a --then blur --as a a.png b.png", "step 2"),
        ("submit blur --of soft a.png b.png", "soft"),
        ("submit slice --index 1:2:0 a.png", "index"),
        ("submit reshape --shape 2,many a.png b.png", "many"),
        ("submit transpose --axes 0,0,1 a.png", "axes"),
        ("submit map -e x - --with -", "only once"),
        ("submit blur a.png -o b.gif", "names no format"),
        ("submit blur a.png -o out", "end it in /"),
        ("submit blur a.png -o b.png --to jpg", "disagrees"),
        ("submit blur a.png -o - --to gif", "png, jpg"),
        ("submit scan a.png -o b.jpg", "JPEG"),
        ("submit blur a.png -j 0", "from 1 to 256"),
        ("submit blur a.png --quality 101", "from 1 to 100"),
        ("submit blur a.png --priority urgent", "low, normal or high"),
        ("submit blur a.png --size 640", "640"),
        ("submit blur a.png --format yuv", "rgb24"),
        ("upload a", "too few arguments"),
        ("stop now", 'unexpected argument "now"'),
    ],
)
def test_wrong_usage(gpuctl, line, message):
    write_picture("a.png", np.zeros((4, 4, 3), np.uint8))
    assert message in gpuctl.error(*shlex.split(line), status=2)
    assert gpuctl.files() == ["a.png"]


def test_no_command_shows_the_overview_as_an_error(gpuctl):
    done = gpuctl(status=2)
    assert (done.stdout, done.stderr) == ("", gpuctl("--help").stdout)


def test_control_characters_never_reach_a_terminal(gpuctl):
    name, shown = (
        "é\033]0;x\a\n\u009b\u202e\udcff.txt",
        "é\\x1b]0;x\\x07\\n\\xc2\\x9b\\xe2\\x80\\xae\\xff.txt",
    )
    assert shown in gpuctl.error("submit", "reduce", name)
    Path(name).write_text("1\n")
    Path("b.txt").write_text("2\n")
    for op in ("reduce", "scan"):
        assert f"{shown}\t1" in gpuctl.on_terminal("submit", op, name, "b.txt")
    piped = gpuctl("submit", "reduce", name, "b.txt", binary=True).stdout
    assert piped.startswith(os.fsencode(name) + b"\t1\n")


def test_another_users_label_cannot_turn_text_around(gpuctl):
    gpuctl("submit", "reduce", "-", "--label", "€\u202egnp\u2066", input=b"1\n")
    wait_until(lambda: "€\\u202egnp\\u2066" in gpuctl("jobs", "--json").stdout)
    assert "\u202e" not in gpuctl.on_terminal("jobs", columns=200)


COMPLETIONS = [
    ("su", ["submit"]),
    ("submit bl", ["blur"]),
    ("submit blur --si", ["--sigma", "--size"]),
    ("submit blur --border ref", ["reflect", "reflect101"]),
    ("submit blur --border=w", ["wrap"]),
    ("submit blur --sigma 2 --then re", ["reduce", "resize", "reshape"]),
    ("submit blur --then reduce --sk", ["--skip-nan"]),
    ("submit blur --format bg", ["bgr24", "bgra"]),
    ("submit blur --as soft --then map --of s", ["soft", "src"]),
    ("submit map --kee", ["--keep-alpha"]),
    ("upload a --palette i", ["indices"]),
    ("download cli.comp", ["cli.completed"]),
]


@pytest.fixture
def shell_env(gpuctl, client):
    client.call("upload", {"dtype": "u8", "values": [1], "name": "cli.completed"})
    yield gpuctl.env | {"PATH": f"{program('gpuctl').parent}:{os.environ['PATH']}"}
    client.call("free", {"buffer": "cli.completed"})


def test_bash_completion(shell_env):
    script = (
        'source "$1"; COMP_LINE="gpuctl $2"; COMP_POINT=${#COMP_LINE}; _gpuctl gpuctl; echo "${COMPREPLY[@]}"'
    )
    for typed, wanted in [*COMPLETIONS, ("submit scan @cli.comp", ["@cli.completed"]), ("submit blur ", [])]:
        command = ["bash", "-c", script, "bash", SOURCE / "completion" / "gpuctl.bash", typed]
        assert subprocess.check_output(command, env=shell_env, text=True).split() == wanted


@pytest.mark.skipif(not shutil.which("zsh"), reason="no zsh")
def test_zsh_completion(shell_env):
    """Stand-ins for the three calls that work only inside the line editor."""
    script = """
        compadd() { print -l -- ${(P)2} }
        _files() { print FILES }
        compset() { [[ $PREFIX == --*=* ]] && IPREFIX=${PREFIX%%=*}= PREFIX=${PREFIX#*=} }
        words=(gpuctl "${(@s: :)2}"); CURRENT=$#words; PREFIX=$words[-1]
        source $1
    """
    for typed, wanted in [*COMPLETIONS, ("submit blur ph", ["FILES"])]:
        command = ["zsh", "-fc", script, "zsh", SOURCE / "completion" / "_gpuctl", typed]
        assert subprocess.check_output(command, env=shell_env, text=True).split() == wanted

"""The package installs with pip, from a wheel and from a git URL, and then runs the main job."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

import gpujob
from support.daemon import ROOT

MAIN_JOB = """
import importlib.metadata, numpy as np, gpujob
red = np.full((4, 4, 3), (255, 0, 0), np.uint8)
with gpujob.connect() as gpu:
    grey = gpu.run([{"op": "greyscale"}, {"op": "blur", "sigma": 2}], red)
print(grey[0, 0], gpujob.__file__, *importlib.metadata.requires("gpujob"), sep="\\n")
"""


def pip(*arguments):
    return subprocess.run([sys.executable, "-m", "pip", "-q", *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    """Options with which pip finds the build back end, fetched once."""
    wheels = tmp_path_factory.mktemp("wheels")
    fetched = pip("download", "--retries=0", "--timeout=10", "--dest", wheels, "flit_core>=3.9,<4")
    if fetched.returncode != 0:
        pytest.skip(f"no pip or no package index: {fetched.stderr.strip().splitlines()[-1]}")
    return ["--no-index", "--no-deps", "--find-links", wheels]


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "client" / "python", tmp_path / "project" / "client" / "python")
    return tmp_path / "project"


def install_and_run(requirement, builder, daemon, site):
    installed = pip("install", *builder, "--no-compile", "--target", site, requirement)
    assert installed.returncode == 0, installed.stderr
    env = daemon.env | {"PYTHONPATH": str(site)}
    output = subprocess.check_output([sys.executable, "-c", MAIN_JOB], env=env, cwd=site.parent, text=True)
    grey, origin, *requirements = output.splitlines()
    assert (grey, origin) == ("76", str(site / "gpujob" / "__init__.py"))
    assert [text.split()[0] for text in requirements if "extra" not in text] == ["numpy", "msgpack"]


def test_from_a_wheel(builder, project, daemon, tmp_path):
    built = pip("wheel", *builder, "--wheel-dir", tmp_path, project / "client" / "python")
    assert built.returncode == 0, built.stderr
    wheel = tmp_path / f"gpujob-{daemon.status()['version']}-py3-none-any.whl"
    assert {"gpujob/py.typed", "gpujob/dask/__init__.py"} <= set(zipfile.ZipFile(wheel).namelist())
    install_and_run(wheel, builder, daemon, tmp_path / "site")


def test_from_a_git_url(builder, project, daemon, tmp_path):
    if not shutil.which("git"):
        pytest.skip("no git")
    git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    (documented,) = re.findall(r"pip install '(.*REPOSITORY_URL.*)'", (ROOT / "docs/python.md").read_text())
    install_and_run(
        documented.replace("REPOSITORY_URL", project.as_uri()), builder, daemon, tmp_path / "site"
    )


def test_version_is_the_daemons(gpu):
    assert gpujob.__version__ == gpu.status()["version"]

"""The container image's recipe and the DaemonSet, as far as they can be checked with no engine or cluster."""

import json
import re
import subprocess

import pytest

from support.daemon import ROOT, program
from support.service import need

CONTAINERFILE, DAEMONSET = ROOT / "deploy/Containerfile", ROOT / "deploy/daemonset.yaml"


@pytest.mark.parametrize(
    "command",
    [["hadolint", CONTAINERFILE], ["kubernetes-validate", "--strict", DAEMONSET]],
    ids=["hadolint", "kubernetes-validate"],
)
def test_linters_accept_them(command):
    done = subprocess.run([need(command[0]), *command[1:]], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_daemon_takes_their_flags_and_listens_in_the_shared_folder():
    recipe = CONTAINERFILE.read_text()
    pod = pytest.importorskip("yaml").safe_load(DAEMONSET.read_text())["spec"]["template"]["spec"]
    (container,), (setup,) = pod["containers"], pod["initContainers"]
    name, *flags = json.loads(re.search(r"^ENTRYPOINT (.*)", recipe, re.M)[1])
    check = [program(name), *flags, *container["args"], f"--config={ROOT}/conf/gpujobd.conf", "--check"]
    subprocess.run(check, check=True)

    shared = {volume["name"] for volume in pod["volumes"] if "hostPath" in volume}
    folders = {mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] in shared}
    socket = re.search(r"GPUJOB_SOCKET=(\S+)", recipe)[1]
    assert f"--socket={socket}" in flags and socket.rpartition("/")[0] in folders
    _, owner, *owned = setup["command"]
    assert f"\nUSER {owner}\n" in recipe and set(owned) == folders

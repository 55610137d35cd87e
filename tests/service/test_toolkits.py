"""Which nvcc and which architectures a build chooses, with scripts for nvcc and nvidia-smi."""

import subprocess

import pytest

from support.daemon import ROOT
from support.service import need

CODES = {"12.4": "sm_50 sm_61 sm_70 sm_75 sm_80 sm_86 sm_90", "13.0": "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"}


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def write_nvcc(folder, release):
    return write_program(
        folder / "bin/nvcc",
        f'[ "$1" = --version ] && echo "Cuda compilation tools, release {release}, V{release}.1" ||\n'
        f"printf '%s\\n' {CODES.get(release, '')}",
    )


def choose(tmp_path, folders, cards="", **env):
    """The nvcc, the architectures, and what the user is told."""
    write_program(tmp_path / "bin/nvidia-smi", f"printf '%s\\n' {cards}" if cards else "exit 9")
    (script := tmp_path / "choose.cmake").write_text(
        "cmake_minimum_required(VERSION 3.25)\n"
        "set(CMAKE_IGNORE_PATH /usr/local/cuda /usr/local/cuda/bin)\n"
        f"include({ROOT}/cmake/cuda_choice.cmake)\n"
        "choose_nvcc(nvcc)\n"
        "if(nvcc)\n"
        "    choose_architectures(chosen ${nvcc})\n"
        '    message(STATUS "${nvcc} ${chosen}")\n'
        "endif()\n"
    )
    env["PATH"] = ":".join(f"{folder}/bin" for folder in [tmp_path, *folders])
    done = subprocess.run([need("cmake"), "-P", script], env=env, capture_output=True, text=True)
    _, nvcc, architectures = done.stdout.split() or [None] * 3
    return nvcc, architectures, done.stderr


@pytest.mark.parametrize(
    ("release", "cards", "expected", "said"),
    [
        ("13.0", "", "90-real;75-virtual", ""),
        ("13.0", "8.6 12.0 8.6", "86-real;120-real;75-virtual", ""),
        ("13.0", "6.1 8.0", "80-real;75-virtual", "6.1, which is older than Turing"),
        ("12.4", "7.0", "75-virtual", "7.0, which is older than Turing"),
        ("12.4", "12.0", "75-virtual", "12.0, which will use PTX"),
    ],
)
def test_there_is_code_for_each_usable_card_and_ptx_for_any_other(tmp_path, release, cards, expected, said):
    write_nvcc(tmp_path, release)
    _, architectures, told = choose(tmp_path, [], cards)
    assert architectures == expected
    assert said in told and bool(said) == bool(told)


def test_an_old_toolkit_is_passed_over_with_a_word(tmp_path):
    old, new = write_nvcc(tmp_path / "old", "12.3"), write_nvcc(tmp_path / "new", "12.4")
    assert choose(tmp_path, [tmp_path / "old", tmp_path / "new"])[0] == str(new)
    assert choose(tmp_path, [tmp_path / "old"]) == (None, None, f"Not using {old}, which is of CUDA 12.3\n")


def test_cudacxx_decides(tmp_path):
    write_nvcc(tmp_path, "13.0")
    named, old = write_nvcc(tmp_path / "named", "12.4"), write_nvcc(tmp_path / "old", "11.8")
    assert choose(tmp_path, [], CUDACXX=f"{named} -allow-unsupported-compiler")[0] == str(named)
    assert choose(tmp_path, [], CUDACXX=str(old))[0] is None
    nvcc, _, told = choose(tmp_path, [], CUDACXX="/nowhere/nvcc")
    assert nvcc is None and "/nowhere/nvcc" in told


def test_the_project_configures_for_the_cpu_under_an_old_toolkit_and_remembers_nothing(tmp_path):
    old = write_nvcc(tmp_path, "11.8")
    command = ["env", f"CUDACXX={old}", need("cmake"), "-S", ROOT, "-B", tmp_path / "b", "-DGPUJOB_TESTS=OFF"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "CUDA 11.8" in done.stderr and "CPU back end only" in done.stderr
    assert "CMAKE_CUDA_" not in (tmp_path / "b/CMakeCache.txt").read_text()

"""libplait as its users get it: installed, found by pkg-config or CMake, and running the example."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from decoding import check_decoded

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "decode.c"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def sanitizer_flags():
    return [f"-fsanitize={os.environ['PLAIT_SANITIZE']}"] if os.environ.get("PLAIT_SANITIZE") else []


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    build = os.environ["PLAIT_BUILD"]
    run("cmake", "--install", build, "--component", "library", "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.rglob("libplait.so"))


def pkg_config_flags(library):
    environment = os.environ | {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "plait", env=environment).stdout
    return [*shlex.split(flags), f"-Wl,-rpath,{library.parent}", *sanitizer_flags()]


def check_example(program):
    done = run(program)
    check_decoded(done.stdout)
    assert done.stderr == ""


def test_example_through_pkg_config(library, tmp_path):
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run("cc", *strict, EXAMPLE, *pkg_config_flags(library), "-lm", "-o", tmp_path / "decode")
    check_example(tmp_path / "decode")


def test_example_through_find_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user C)\nfind_package(plait 0.1 REQUIRED)\n"
        f'add_executable(decode "{EXAMPLE}")\ntarget_link_libraries(decode plait::plait m)\n'
    )
    flags = " ".join(sanitizer_flags())
    run("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={flags}", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    check_example(tmp_path / "decode")


def test_first_program_of_the_docs(library, tmp_path):
    source = tmp_path / "first.c"
    source.write_text(re.search(r"```c\n(.*?)```", (ROOT / "docs" / "c.md").read_text(), re.DOTALL)[1])
    run("cc", "-Wall", "-Werror", source, *pkg_config_flags(library), "-o", tmp_path / "first")
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert run(tmp_path / "first", env=environment).stdout == "2 5\n"


def test_header_is_cplusplus_too(library, tmp_path):
    source = tmp_path / "version.cpp"
    source.write_text("#include <plait/plait.h>\n#include <stdio.h>\nint main() { puts(plait_version()); }\n")
    run(
        "c++", "-Wall", "-pedantic", "-Werror", source, *pkg_config_flags(library), "-o", tmp_path / "version"
    )
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", run(tmp_path / "version").stdout)


def test_exports_are_the_header(prefix, library):
    code = re.sub(r"//.*", "", (prefix / "include" / "plait" / "plait.h").read_text())
    declared = set(re.findall(r"\b(plait_\w+)\(", code))
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).stdout.split()
    assert {symbol.split("@")[0] for symbol in symbols} == declared | {"PLAIT_1"}


def test_needs_no_mpi_and_neither_prints_nor_exits(library):
    headers = run("objdump", "--private-headers", library).stdout
    assert re.search(r"SONAME +libplait\.so\.1\n", headers)
    assert not re.search(r"NEEDED.*(mpi|blas)", headers)
    symbols = run("nm", "--dynamic", "--undefined-only", "--format=just-symbols", library).stdout.split()
    assert not {symbol.split("@")[0] for symbol in symbols} & {"abort", "exit", "printf", "puts", "stderr"}

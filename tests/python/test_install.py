"""Each way to install, used from another folder. Those that compile the product are slow."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import PROGRAM, ROOT, commands, run_program

JOB = [ROOT / "examples/outlines.keras", ROOT / "examples/cat.jpg"]
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def call(*command, status=0, env=CLEAN, **options):
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(list(map(str, command)), text=True, env=env, **merged, **options)
    assert done.returncode == status, done.stdout
    return done.stdout


def check_program(program, folder):
    assert program.read_bytes().startswith(b"\x7fELF")
    assert call(program, "--help") == run_program("--help").stdout
    call(program, "maps", *JOB, "-o", "maps", cwd=folder)
    layers = json.loads((folder / "maps/manifest.json").read_text())["layers"]
    assert layers[-1]["name"] == "outlines" and (folder / "maps" / layers[-1]["file"]).is_file()


def check_pip_install(requirement, folder):
    """Returns the shared libraries that the module and the program then use."""
    call(sys.executable, "-m", "venv", folder / "env")
    python, program = folder / "env/bin/python", folder / "env/bin/cnnscope"
    call(python, "-m", "pip", "install", "--no-compile", requirement)
    check_program(program, folder)
    script = """
import sys, cnnscope
cnnscope.load(sys.argv[1]).run(sys.argv[2]).sheet("outlines").save("sheet.png")
print(cnnscope._core.__file__)
"""
    module = Path(call(python, "-c", script, *JOB, cwd=folder).strip())
    assert (folder / "sheet.png").read_bytes().startswith(b"\x89PNG")
    sources = {file.name for file in (ROOT / "python/cnnscope").glob("*.*")}
    assert sources <= {file.name for file in module.parent.iterdir()}
    return set(re.findall(r"=> (\S+)", call("ldd", module, program)))


def test_every_command_has_an_example_that_its_own_parser_accepts(tmp_path):
    assert {"maps", "dump", "summary"} <= set(commands())
    for command in commands():
        examples = run_program(command, "--help").stdout.partition("Example:\n")[2]
        examples = [shlex.split(line) for line in examples.splitlines() if line.strip()]
        assert examples, command
        for example in examples:
            assert example[:2] == ["cnnscope", command]
            # The files that it names are not there, which is bad input rather than bad usage.
            done = run_program(*example[1:], status=None, cwd=tmp_path)
            assert done.returncode in (0, 1), done.stderr


def test_cmake_installs_the_program_and_a_library_that_others_can_find(tmp_path):
    prefix = tmp_path / "prefix"
    call("cmake", "--install", PROGRAM.parent, "--prefix", prefix)
    prefix = prefix.rename(tmp_path / "moved")
    check_program(prefix / "bin/cnnscope", tmp_path)

    headers = sorted((prefix / "include/cnnscope").iterdir())
    assert [h.name for h in headers] == sorted(os.listdir(ROOT / "include/cnnscope"))
    included = re.findall(r'#include [<"](.*[./].*)[>"]', "".join(h.read_text() for h in headers))
    assert all((prefix / "include" / name).is_file() for name in included)

    outside = tmp_path / "outside"
    call("cmake", ROOT / "tests/outside", "-B", outside, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", outside)
    assert call(outside / "outside", *JOB).endswith("outlines (1, 300, 448, 1)\n")


def test_configuring_names_the_missing_packages_and_no_others(tmp_path):
    (tmp_path / "pc").mkdir()
    for folder in call("pkg-config", "--variable", "pc_path", "pkg-config").strip().split(":"):
        for file in Path(folder).glob("*.pc"):
            if file.stem not in ("libisal", "spng") and not (tmp_path / "pc" / file.name).exists():
                (tmp_path / "pc" / file.name).symlink_to(file)
    without = CLEAN | {"PKG_CONFIG_LIBDIR": str(tmp_path / "pc"), "CXX": "absent-g++ -pthread"}
    said = call("cmake", ROOT, "-B", tmp_path / "build", "-GNinja", env=without, status=1)
    assert "sudo apt-get install g++ libisal-dev libspng-dev\n" in said


def test_configuring_names_the_libraries_that_are_too_old(tmp_path):
    (tmp_path / "fmt.pc").write_text("Name: fmt\nDescription: old\nVersion: 8.1.1\n")
    (tmp_path / "gif_lib.h").write_text("#define GIFLIB_MAJOR 5\n#define GIFLIB_MINOR 1\n")
    older = CLEAN | {"PKG_CONFIG_PATH": str(tmp_path), "CMAKE_INCLUDE_PATH": str(tmp_path)}
    said = call("cmake", ROOT, "-B", tmp_path / "build", "-GNinja", env=older, status=1)
    named = re.findall(r"(\S+) (\S+) or later, not (\S+)", said)
    assert named == [("fmt", "9.1", "8.1.1"), ("gif_lib.h", "5.2", "5.1")]


def test_the_manual_gives_the_least_versions_that_are_checked():
    checked = re.findall(r"(\S+-dev)=\S+=([\d.]+)", (ROOT / "cmake/Packages.cmake").read_text())
    stated = re.findall(r"\| ([\d.]+) \| `(\S+-dev)`", (ROOT / "docs/install.md").read_text())
    assert checked and dict(checked) == {package: version for version, package in stated}


def test_fmt_is_included_as_its_newer_versions_need():
    for file in [*(ROOT / "src").rglob("*.[ch]*"), *(ROOT / "python").glob("*.[ch]*")]:
        text = file.read_text()
        assert "<fmt/core.h>" not in text, f"{file}: include <fmt/format.h>"
        assert "fmt::join" not in text or "<fmt/ranges.h>" in text, f"{file}: needs <fmt/ranges.h>"


def test_every_library_that_make_installs_is_checked_for_or_only_for_tests():
    installed = set((ROOT / "scripts/debian-packages.txt").read_text().split())
    checked = set(re.findall(r"([\w+-]+-dev)\b", (ROOT / "cmake/Packages.cmake").read_text()))
    libraries = {name for name in installed if name.endswith("-dev")}
    assert libraries - checked == {"libbenchmark-dev", "libgmock-dev", "libgtest-dev"}


@pytest.mark.slow
def test_the_wheel_needs_only_the_libraries_that_every_system_has(tmp_path):
    call("make", "-C", ROOT, "wheel")
    wheel = max((ROOT / "dist").glob("*.whl"), key=os.path.getmtime)
    libraries = check_pip_install(wheel, tmp_path)
    outside = {Path(path).name.split(".")[0] for path in libraries if str(tmp_path) not in path}
    assert outside <= {"libc", "libgcc_s", "libm", "libresolv", "libstdc++", "libz"}


@pytest.mark.slow
def test_pip_installs_from_git(tmp_path):
    assert any("libhwy" in path for path in check_pip_install(f"git+file://{ROOT}", tmp_path))

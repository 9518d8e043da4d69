"""Each way to install, used from another folder. Those that compile the product are slow."""

import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import viewer_support
from PIL import Image
from support import PROGRAM, ROOT, assert_close, commands, run_program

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
    libraries = {name for name in installed if re.fullmatch(r"(?!dpkg).*-dev", name)}
    assert libraries - checked == {"libbenchmark-dev", "libgmock-dev", "libgtest-dev"}


def test_the_version_is_the_changelog_s_latest():
    latest = re.search(r"^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert run_program("--version").stdout == f"cnnscope {latest}\n"


@pytest.mark.parametrize(
    ("licence", "is_shared", "problem"),
    [
        ("MIT", False, None),
        ("LGPL-2.1-only", True, None),
        ("GPL-3.0-only WITH GCC-exception-3.1", False, None),
        ("GPL-2.0-or-later", True, "is under the GPL"),
        ("MIT AND AGPL-3.0-only", True, "is under the GPL"),
        ("LGPL-2.1-only", False, "must be a shared library"),
    ],
)
def test_the_wheel_takes_only_these_licences(licences, licence, is_shared, problem):
    parts = {licences.Part("codec", licence, "somewhere", ("its text",))}
    found = list(licences.problems_of(parts, parts if is_shared else set(), {"codec": licence}))
    assert [problem in line for line in found] == ([True] if problem else [])


def test_the_wheel_takes_only_what_is_listed_and_has_a_text(licences):
    encoder = licences.Part("aom", "BSD-2-Clause", "somewhere", ())
    assert list(licences.problems_of(set(), {encoder}, {"gone": "MIT"})) == [
        "aom comes without the text of its licence",
        "THIRD_PARTY.md does not list aom under BSD-2-Clause",
        "THIRD_PARTY.md lists gone, which the wheel does not hold",
    ]


@pytest.fixture
def licences(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return __import__("wheel_licences")


@pytest.fixture(scope="module")
def from_conda(tmp_path_factory):
    """Installs one of conda-forge's packages, and gives the folder of its programs."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")

    @functools.cache
    def install(package):
        prefix = tmp_path_factory.mktemp("conda") / "prefix"
        channel = ["--override-channels", "--channel", "conda-forge"]
        call("micromamba", "create", "-qy", "--prefix", prefix, *channel, package)
        return prefix / "bin"

    return install


@pytest.fixture(scope="module")
def wheel(from_conda):
    call("make", "-C", ROOT, "wheel")
    return max((ROOT / "dist").glob("*.whl"), key=os.path.getmtime)


def pip_install(python, requirement, folder):
    """Gives the folder of a new environment's programs."""
    call(python, "-m", "venv", folder / "env")
    call(folder / "env/bin/pip", "install", "--no-compile", requirement, cwd=folder)
    return folder / "env/bin"


USE_MODULE = """
import sys, cnnscope, numpy
run = cnnscope.load(sys.argv[1]).run(sys.argv[2], preprocess="unit")
run.sheet("stem").save("sheet.png")
numpy.save("stem.npy", run["stem"])
print(cnnscope.__version__, cnnscope._core.__file__)
"""


def check_install(programs, folder, viewer):
    """Runs maps, predict, view and the module against ONNX Runtime. Gives the module's file."""
    program = programs / "cnnscope"
    check_program(program, folder)

    model = viewer_support.save_classifier(folder / "model.onnx")
    picture = viewer_support.save_picture(folder / "picture.png", seed=0)
    want = viewer_support.reference(model, picture)
    job = [model, picture, "--preprocess", "unit"]
    said = call(program, "predict", *job, "--json", cwd=folder)
    best = json.loads(re.search(r"^{.*", said, re.MULTILINE)[0])["classes"][0]
    odds = np.exp(want["scores"])
    assert best["label"] == viewer_support.CLASSES[odds.argmax()]
    assert best["probability"] == pytest.approx(odds.max() / odds.sum(), abs=1e-4)

    with (
        mock.patch.object(viewer_support, "PROGRAM", program),
        viewer_support.serving(*job, "--no-browser", cwd=folder, env=CLEAN) as address,
    ):
        viewer.open(address)
        viewer.open_layer(viewer_support.STEM)
        viewer.page.goto("about:blank")

    said = call(programs / "python", "-c", USE_MODULE, model, picture, cwd=folder)
    version, module = said.split()[-2:]
    module = Path(module)
    assert run_program("--version").stdout.split() == ["cnnscope", version]
    assert (module.parents[1] / f"cnnscope-{version}.dist-info").is_dir()
    assert module.is_relative_to(folder)
    assert_close(np.load(folder / "stem.npy")[0], want["stem"])
    assert (folder / "sheet.png").read_bytes().startswith(b"\x89PNG")
    sources = {file.name for file in (ROOT / "python/cnnscope").glob("*.*")}
    assert sources <= {file.name for file in module.parent.iterdir()}
    return module


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.12", "3.13"])
def test_the_wheel_needs_only_what_every_system_has(wheel, python, from_conda, tmp_path, blank):
    assert wheel.name.endswith("-cp312-abi3-manylinux_2_28_x86_64.whl")
    programs = pip_install(from_conda(f"python={python}") / "python", wheel, tmp_path)
    module = check_install(programs, tmp_path, blank)
    libraries = re.findall(r"=> (\S+)", call("ldd", module, programs / "cnnscope"))
    outside = {Path(path).name.split(".")[0] for path in libraries if str(tmp_path) not in path}
    assert outside <= {
        f"lib{name}" for name in ["c", "dl", "gcc_s", "m", "pthread", "rt", "stdc++", "z"]
    }


@pytest.mark.slow
def test_the_wheel_carries_the_licence_of_each_part(wheel, licences):
    files = map(Path, zipfile.ZipFile(wheel).namelist())
    carried = {file.stem for file in files if file.parent.name == "licenses"}
    assert carried == {"THIRD_PARTY", *licences.listed_licences()}


@pytest.mark.slow
def test_the_wheel_runs_on_glibc_2_28_and_reads_pictures(wheel, from_conda, tmp_path):
    """The sysroot that it is built against holds that very C library, with its loader."""
    programs = pip_install(from_conda("python=3.12") / "python", wheel, tmp_path)
    conda = ROOT / "build-wheel/conda"
    glibc = conda / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [glibc / "ld-linux-x86-64.so.2", "--library-path", f"{glibc}:{conda}/lib"]
    assert "version 2.28" in call(*loader, glibc / "libc.so.6")
    call(*loader, programs / "cnnscope", "maps", *JOB, "-o", "maps", cwd=tmp_path)

    model = viewer_support.save_classifier(tmp_path / "model.onnx")
    pixels = Image.open(viewer_support.save_picture(tmp_path / "picture.png", seed=0))
    for suffix in ("png", "jpg", "gif", "bmp", "webp", "tif"):
        picture = tmp_path / f"copy.{suffix}"
        pixels.save(picture, lossless=True, compression="tiff_lzw")
        Image.open(picture).convert("RGB").save(tmp_path / "decoded.png")
        call(*loader, programs / "python", "-c", USE_MODULE, model, picture, cwd=tmp_path)
        want = viewer_support.reference(model, tmp_path / "decoded.png")["stem"]
        assert_close(np.load(tmp_path / "stem.npy")[0], want, name=suffix)


@pytest.mark.slow
@pytest.mark.parametrize(("builds", "serves"), [("3.12", ["3.12", "3.13"]), ("3.10", ["3.10"])])
def test_pip_builds_from_git(builds, serves, from_conda, tmp_path, blank):
    def python(version):
        return from_conda(f"python={version}") / "python"

    call(python(builds), "-m", "pip", "wheel", "--no-deps", f"git+file://{ROOT}", cwd=tmp_path)
    (built,) = tmp_path.glob("*.whl")
    for version in serves:
        folder = tmp_path / version
        folder.mkdir()
        check_install(pip_install(python(version), built, folder), folder, blank)

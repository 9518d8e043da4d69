"""Builds one wheel for Python 3.12 and later and glibc 2.28: make_wheel.py OUTPUT_FOLDER."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from wheel_libraries import CONDA, FROM_DEBIAN, PYTHON, ROOT, WORK, make_libraries, run
from wheel_licences import add_licences

PLATFORM = "manylinux_2_28_x86_64"
BUILD = WORK / "cnnscope"
LIBRARY_FOLDERS = [*(source.prefix / "lib" for source in FROM_DEBIAN), CONDA / "lib"]

# The C++ library of those systems is too old, so ours is linked in. It is hidden, with HDF5 and the
# other archives, from any other copy in the process. libgcc's archive has the arithmetic that
# their libgcc lacks. HDF5's pkg-config file names neither its archive nor zlib.
HDF5 = WORK / "libraries/hdf5/lib/libhdf5.a"
LINKING = f"-static-libstdc++ -Wl,--exclude-libs,ALL {HDF5} -lz -lgcc"


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def compile_wheel(output: Path) -> None:
    settings = [f"build-dir={BUILD}", f"cmake.define.CMAKE_CXX_STANDARD_LIBRARIES={LINKING}"]
    options = ["--no-build-isolation", "--no-deps", *(f"-C{setting}" for setting in settings)]
    run(PYTHON, "-m", "pip", "wheel", "--verbose", *options, "-w", output, ROOT)


def bundle_libraries(wheel: Path, output: Path) -> None:
    """auditwheel fails here if anything needs more than PLATFORM promises."""
    search = "AUDITWHEEL_LD_LIBRARY_PATH=" + ":".join(map(str, LIBRARY_FOLDERS))
    options = ["--plat", PLATFORM, "--only-plat", "--strip", "-z", "0", "-w", str(output)]
    run("env", search, "auditwheel", "repair", *options, wheel)


def restore_program(tree: Path) -> None:
    """Puts the program back in place of the Python launcher that auditwheel leaves.

    The launcher is there because the way from bin/ to site-packages depends on the version of
    Python. So the program gets its own copy of the libraries, in libexec/ beside bin/.
    """
    command = only(tree, "*.data/scripts/cnnscope")
    (tree / "cnnscope.scripts/cnnscope").replace(command)
    (tree / "cnnscope.scripts").rmdir()
    command.chmod(0o755)
    shutil.copytree(tree / "cnnscope.libs", command.parents[1] / "data/libexec/cnnscope")
    # The second place is where they lie before the wheel is installed, for those who audit it.
    search = "$ORIGIN/../libexec/cnnscope:$ORIGIN/../data/libexec/cnnscope"
    run("patchelf", "--force-rpath", "--set-rpath", search, command)


def compiled_files() -> list[Path]:
    """Every header that was read, and every archive that was linked."""

    def ask_ninja(*question: str) -> str:
        command = [str(CONDA / "bin/ninja"), "-t", *question]
        return subprocess.check_output(command, cwd=BUILD, text=True)

    headers = re.findall(r"^ +(.+)", ask_ninja("deps"), re.MULTILINE)
    archives = re.findall(r"^.+\.a$", ask_ninja("inputs", "cnnscope", "_core"), re.MULTILINE)
    # The linker also reads shared libraries, but copies nothing from them.
    return [BUILD / file for file in {*headers, *archives} if ".so" not in Path(file).suffixes]


def original_of(library: Path) -> Path:
    """auditwheel puts a hash into the name of each copy."""
    name = re.sub(r"-[0-9a-f]{8}\.", ".", library.name)
    return next((folder / name for folder in LIBRARY_FOLDERS if (folder / name).exists()), library)


def main(output: Path) -> None:
    make_libraries()
    with tempfile.TemporaryDirectory() as scratch:
        plain, repaired, unpacked = (Path(scratch, name) for name in ("plain", "repaired", "tree"))
        compile_wheel(plain)
        bundle_libraries(only(plain, "*.whl"), repaired)
        wheel = only(repaired, "*.whl")
        run(PYTHON, "-m", "wheel", "unpack", "-d", unpacked, wheel)
        tree = only(unpacked, "*")
        restore_program(tree)
        libraries = map(original_of, (tree / "cnnscope.libs").iterdir())
        add_licences(only(tree, "*.dist-info/licenses"), compiled_files(), libraries)
        output.mkdir(parents=True, exist_ok=True)
        run(PYTHON, "-m", "wheel", "pack", "-d", output, tree)
        run("auditwheel", "show", output / wheel.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

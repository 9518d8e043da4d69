"""Builds a wheel that carries the libraries it needs: make_wheel.py OUTPUT_FOLDER."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = "cnnscope.libs"


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def restore_program(tree: Path) -> None:
    """Puts the program back in place of the Python launcher that auditwheel leaves.

    The launcher is there because the way from bin/ to the libraries depends on how the wheel is
    installed. But there are few such ways, so the program can try them all.
    """
    command = only(tree, "*.data/scripts/cnnscope")
    (tree / "cnnscope.scripts" / "cnnscope").replace(command)
    (tree / "cnnscope.scripts").rmdir()
    command.chmod(0o755)
    python = f"python{sys.version_info.major}.{sys.version_info.minor}"
    sites = [
        f"lib/{python}/site-packages",  # environments, and --user
        f"lib64/{python}/site-packages",  # Fedora
        f"lib/{python}/dist-packages",  # Debian's /usr/local
        ".",  # --target
    ]
    search = ":".join(f"$ORIGIN/../{site}/{LIBRARIES}" for site in sites)
    output_of("patchelf", "--force-rpath", "--set-rpath", search, command)


def add_licences(tree: Path) -> None:
    """Adds the copyright file of each Debian package that a bundled library came from."""
    if not shutil.which("dpkg-query"):
        print("This is not Debian: add the bundled libraries' licences yourself", file=sys.stderr)
        return
    # auditwheel puts a hash into each name.
    names = [re.sub(r"-[0-9a-f]{8}\.", ".", file.name) for file in (tree / LIBRARIES).iterdir()]
    owners = output_of("dpkg-query", "--search", *(f"*/{name}" for name in names))
    folder = only(tree, "*.dist-info") / "licenses"
    folder.mkdir(exist_ok=True)
    # FlatBuffers is compiled in from its headers.
    for package in {
        "libflatbuffers-dev",
        *(line.partition(":")[0] for line in owners.splitlines()),
    }:
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / f"{package}.txt")


def main(output: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        plain, repaired, unpacked = (Path(scratch, name) for name in ("plain", "repaired", "tree"))
        run_module("pip", "wheel", "--no-build-isolation", "--no-deps", "-w", plain, ROOT)
        run_module("auditwheel", "repair", "-z", "0", "-w", repaired, only(plain, "*.whl"))
        run_module("wheel", "unpack", "-d", unpacked, only(repaired, "*.whl"))
        tree = only(unpacked, "*")
        restore_program(tree)
        add_licences(tree)
        output.mkdir(parents=True, exist_ok=True)
        run_module("wheel", "pack", "-d", output, tree)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

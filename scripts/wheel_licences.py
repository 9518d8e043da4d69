"""Finds whose code a wheel holds, checks its licences, and adds their texts.

The parts are worked out from the build itself: the headers that were compiled, the archives that
were linked and the shared libraries that were copied. THIRD_PARTY.md must list exactly those.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wheel_libraries import CONDA, FROM_DEBIAN, ROOT

# The user's system supplies these. Only their declarations are compiled.
INTERFACES = {"kernel-headers_linux-64", "libheif", "numpy", "python", "sysroot_linux-64"}
GCC_RUNTIME = {"gcc_impl_linux-64", "libgcc-devel_linux-64", "libstdcxx-devel_linux-64"}


@dataclass(frozen=True)
class Part:
    name: str
    licence: str
    origin: str
    texts: tuple[str, ...]


def texts_of(files: Iterable[Path]) -> tuple[str, ...]:
    return tuple(file.read_text(errors="replace") for file in sorted(files) if file.is_file())


def conda_parts() -> Iterator[tuple[Path, Part]]:
    for record in (CONDA / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        name, texts = package["name"], Path(package["extracted_package_dir"], "info/licenses")
        origin = f"conda-forge's {record.stem}"
        if name in GCC_RUNTIME:
            name, texts = "gcc", CONDA / "share/licenses/gcc"
            origin = f"conda-forge's GCC {package['version']}"
        part = Part(name, package.get("license", "unknown"), origin, texts_of(texts.rglob("*")))
        yield from ((CONDA / file, part) for file in package["files"])


def debian_parts() -> Iterator[tuple[Path, Part]]:
    for source in FROM_DEBIAN:
        (description,) = source.tree.parent.glob("*.dsc")
        texts = texts_of(source.tree.glob(source.licence_files))
        origin = f"Debian's source package {description.stem}"
        yield source.prefix, Part(source.name, source.licence, origin, texts)


def python_parts() -> Iterator[tuple[Path, Part]]:
    site = CONDA / "lib/python3.12/site-packages"
    (info,) = site.glob("nanobind-*.dist-info")
    origin = f"PyPI's {info.stem}"
    yield site / "numpy", Part("numpy", "BSD-3-Clause", "PyPI", ())
    texts = texts_of(info.glob("licenses/*"))
    yield site / "nanobind", Part("nanobind", "BSD-3-Clause", origin, texts)
    robin_map = site / "nanobind/ext/robin_map"
    notice = (robin_map / "include/tsl/robin_map.h").read_text().partition("#ifndef")[0]
    yield robin_map, Part("robin-map", "MIT", origin, (notice,))


def parts_of(files: Iterable[Path]) -> set[Part]:
    owners = dict([*conda_parts(), *debian_parts(), *python_parts()])
    parts = set()
    for file in {Path(os.path.normpath(file)) for file in files}:
        owner = next((owners[place] for place in (file, *file.parents) if place in owners), None)
        if owner:
            parts.add(owner)
        elif not file.is_relative_to(ROOT) or file.is_relative_to(CONDA):
            raise SystemExit(f"The wheel would hold {file}, which is of no known package")
    return parts


def listed_licences() -> dict[str, str]:
    page = (ROOT / "THIRD_PARTY.md").read_text()
    return dict(re.findall(r"^\| `(\S+)` \| (.+?) \|", page, re.MULTILINE))


def problems_of(compiled_in: set[Part], shared: set[Part], listed: dict[str, str]) -> Iterator[str]:
    """`shared` are the parts that are shared libraries, which a user can replace."""
    parts = compiled_in | shared
    for part in parts:
        if re.search(r"(?<!L)GPL(?!\S* WITH GCC-exception)", part.licence):
            yield f"{part.name} is under the GPL ({part.licence})"
        if "LGPL" in part.licence and part not in shared:
            yield f"{part.name} is under the LGPL, so it must be a shared library"
        if not part.texts:
            yield f"{part.name} comes without the text of its licence"
        if listed.get(part.name) != part.licence:
            yield f"THIRD_PARTY.md does not list {part.name} under {part.licence}"
    for name in listed.keys() - {part.name for part in parts}:
        yield f"THIRD_PARTY.md lists {name}, which the wheel does not hold"


def add_licences(folder: Path, compiled_files: Iterable[Path], libraries: Iterable[Path]) -> None:
    compiled_in = {part for part in parts_of(compiled_files) if part.name not in INTERFACES}
    shared = parts_of(libraries)
    if problems := sorted(problems_of(compiled_in, shared, listed_licences())):
        raise SystemExit("\n  ".join(["The wheel's licences are not in order:", *problems]))
    for part in compiled_in | shared:
        title = f"{part.name}, from {part.origin}\nLicence: {part.licence}\n"
        (folder / f"{part.name}.txt").write_text("\n".join([title, *part.texts]))

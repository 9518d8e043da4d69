"""Makes the compilers and libraries that the wheel is built with, all for glibc 2.28.

They come from conda-forge. What it lacks, or links to more than cnnscope uses, is compiled from
Debian's source packages, each into a folder of its own. Finished steps are not repeated.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build-wheel"
CONDA = WORK / "conda"
SOURCES = WORK / "sources"
PYTHON = CONDA / "bin/python"
TRIPLE = "x86_64-conda-linux-gnu"
DEBIAN = """\
deb-src [signed-by={keys}] http://deb.debian.org/debian trixie main
deb-src [signed-by={keys}] http://deb.debian.org/debian-security trixie-security main
""".format(keys="/usr/share/keyrings/debian-archive-keyring.gpg")


@dataclass
class Source:
    """One of Debian's source packages, built with `cmake` or `configure`, or only its headers."""

    name: str
    licence: str
    licence_files: str
    cmake: str = ""
    configure: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def prefix(self) -> Path:
        return WORK / "libraries" / self.name

    @property
    def tree(self) -> Path:
        (control,) = (SOURCES / self.name).glob("*/debian/control")
        return control.parents[1]


FROM_DEBIAN = [
    # conda-forge's HDF5 links curl, OpenSSL, Kerberos and Amazon's S3 client.
    Source(
        "hdf5",
        "BSD-3-Clause",
        "COPYING*",
        cmake="-DBUILD_TESTING=OFF -DHDF5_BUILD_EXAMPLES=OFF -DHDF5_BUILD_HL_LIB=OFF"
        " -DHDF5_BUILD_TOOLS=OFF -DHDF5_BUILD_UTILS=OFF -DHDF5_DISABLE_COMPILER_WARNINGS=ON"
        " -DHDF5_ENABLE_EMBEDDED_LIBINFO=OFF -DHDF5_ENABLE_SZIP_SUPPORT=OFF",
    ),
    # Its libzip links OpenSSL. No framework encrypts an archive, or uses any method but deflate.
    Source(
        "libzip",
        "BSD-3-Clause",
        "LICENSE",
        cmake="-DENABLE_GNUTLS=OFF -DENABLE_MBEDTLS=OFF -DENABLE_OPENSSL=OFF"
        " -DENABLE_BZIP2=OFF -DENABLE_LZMA=OFF -DENABLE_ZSTD=OFF -DBUILD_DOC=OFF"
        " -DBUILD_EXAMPLES=OFF -DBUILD_OSSFUZZ=OFF -DBUILD_REGRESS=OFF -DBUILD_TOOLS=OFF",
    ),
    # Its libmicrohttpd links GnuTLS. The LGPL asks that this one be a shared library.
    Source(
        "libmicrohttpd",
        "LGPL-2.1-or-later",
        "COPYING",
        configure="--disable-static --disable-https --disable-bauth --disable-dauth --disable-curl"
        " --disable-doc --disable-examples --disable-tools",
    ),
    # Its Highway needs a newer libgcc than those systems have, for half-precision numbers.
    Source(
        "highway",
        "Apache-2.0 OR BSD-3-Clause",
        "LICENSE*",
        cmake="-DBUILD_TESTING=OFF -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF"
        " -DHWY_ENABLE_TESTS=OFF",
    ),
    Source(
        "libspng",
        "BSD-2-Clause AND libpng-2.0",
        "debian/copyright",
        cmake="-DSPNG_SHARED=OFF -DBUILD_EXAMPLES=OFF",
    ),
    Source("libstb", "MIT OR Unlicense", "LICENSE", headers={"stb_image.h": "stb"}),
    Source("nifticlib", "public domain", "LICENSE", headers={"nifti2/nifti[12].h": "nifti"}),
    Source(
        "protozero",
        "BSD-2-Clause AND Apache-2.0",
        "LICENSE*",
        headers={"include/protozero/*": "protozero"},
    ),
]


def environment() -> dict[str, str]:
    """Nothing of this system's own compilers or libraries may reach the wheel."""
    prefixes = [*(source.prefix for source in FROM_DEBIAN), CONDA]
    includes = [ROOT / "scripts/old_glibc", *(prefix / "include" for prefix in prefixes)]
    modules = [prefix / part / "pkgconfig" for prefix in prefixes for part in ("lib", "share")]
    foreign = {"CPATH", "CPPFLAGS", "LD_LIBRARY_PATH", "LIBRARY_PATH", "PYTHONPATH"}
    return {name: value for name, value in os.environ.items() if name not in foreign} | {
        "PATH": f"{CONDA}/bin:{os.environ['PATH']}",
        "CC": f"{TRIPLE}-gcc",
        "CXX": f"{TRIPLE}-g++",
        "CFLAGS": "-O2 -fPIC",
        "CXXFLAGS": " ".join(f"-isystem {folder}" for folder in includes),
        "LDFLAGS": f"-L{CONDA}/lib -Wl,-rpath-link,{CONDA}/lib",
        "CONDA_PKGS_DIRS": str(WORK / "packages"),  # The licences' texts are read from there.
        "CMAKE_GENERATOR": "Ninja",
        "CMAKE_PREFIX_PATH": ":".join(map(str, prefixes)),
        "PKG_CONFIG_PATH": ":".join(map(str, modules)),
    }


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    subprocess.run(command, check=True, cwd=cwd, env=environment())


def make_conda_environment() -> None:
    wanted = ROOT / "requirements/wheel-conda.txt"
    done = CONDA / wanted.name
    if not done.exists() or done.read_text() != wanted.read_text():
        if not shutil.which("micromamba"):
            raise SystemExit("make wheel needs micromamba: see docs/install.md")
        shutil.rmtree(WORK, ignore_errors=True)
        options = ("-qy", "--prefix", CONDA, "--override-channels", "--channel", "conda-forge")
        run("micromamba", "create", *options, "--file", wanted)
        # Only its header is used, so the video codecs that it depends on stay out.
        run("micromamba", "install", *options, "--no-deps", "libheif")
        shutil.copy(wanted, done)
    run(PYTHON, "-m", "pip", "install", "--quiet", "-r", ROOT / "requirements/wheel.txt")


def download(source: Source) -> None:
    """With lists of its own, so that the system's apt is left as it is. apt checks signatures."""
    apt = SOURCES / "apt"
    (apt / "partial").mkdir(parents=True, exist_ok=True)
    (SOURCES / "sources.list").write_text(DEBIAN)
    settings = [
        f"Dir::Etc::SourceList={SOURCES}/sources.list",
        "Dir::Etc::SourceParts=-",
        f"Dir::State::Lists={apt}",
        f"Dir::Cache={apt}",
    ]
    apt_get = ["apt-get", "-qq", *(f"--option={setting}" for setting in settings)]
    shutil.rmtree(SOURCES / source.name, ignore_errors=True)
    (SOURCES / source.name).mkdir()
    run(*apt_get, "update")
    run(*apt_get, "source", "--only-source", source.name, cwd=SOURCES / source.name)


def build(source: Source) -> None:
    objects = SOURCES / source.name / "build"
    objects.mkdir()
    if source.cmake:
        common = [
            "-DBUILD_SHARED_LIBS=OFF",
            "-DCMAKE_BUILD_TYPE=Release",
            "-DCMAKE_C_FLAGS_RELEASE=-DNDEBUG",
            "-DCMAKE_INSTALL_LIBDIR=lib",
            f"-DCMAKE_INSTALL_PREFIX={source.prefix}",
        ]
        run("cmake", source.tree, "-B", objects, "-Wno-dev", *common, *source.cmake.split())
        run("cmake", "--build", objects, "--target", "install")
    if source.configure:
        options = ["--quiet", f"--prefix={source.prefix}", *source.configure.split()]
        run(source.tree / "configure", *options, cwd=objects)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", os.cpu_count())
        run("make", "--quiet", f"--jobs={jobs}", "install", cwd=objects)
    for pattern, folder in source.headers.items():
        (source.prefix / "include" / folder).mkdir(parents=True, exist_ok=True)
        for header in source.tree.glob(pattern):
            shutil.copy(header, source.prefix / "include" / folder)
    # libspng's CMake build names its pkg-config module otherwise than its Meson build does.
    for module in source.prefix.glob("lib/pkgconfig/libspng_static.pc"):
        module.rename(module.with_name("spng.pc"))


def make_libraries() -> None:
    make_conda_environment()
    for source in FROM_DEBIAN:
        done = source.prefix / "options.txt"
        options = repr((source.cmake, source.configure, source.headers))
        if not done.exists() or done.read_text() != options:
            shutil.rmtree(source.prefix, ignore_errors=True)
            download(source)
            build(source)
            done.write_text(options)

"""Makes seeded changes to .h5 models, and runs each through the program and through Python.

usage: damage_trials.py TRIALS SCRATCH_FOLDER MODEL...

It fails at the first crash, hang or gigabyte, and leaves that file in the folder. It is a process
of its own so that a crash ends no other test, and so that a framework's memory is not counted.
"""

import collections
import faulthandler
import random
import re
import resource
import subprocess
import sys
from pathlib import Path

import cnnscope
import numpy as np
from support import PROGRAM

SECTOR, GIGABYTE, PATIENCE = 512, 10**9, 30


def damaged(sound, seed):
    """Three in four are changes of one byte, and the others of one sector."""
    chance, data = random.Random(seed), bytearray(sound)
    # Much of a small file is unused room.
    while not any(data[max((at := chance.randrange(len(data))) - 8, 0) : at + 8]):
        pass
    if chance.random() < 0.75:
        data[at] ^= chance.choice([1 << chance.randrange(8), chance.randrange(1, 256), 255])
        return data
    at -= at % SECTOR
    other = SECTOR * chance.randrange(len(data) // SECTOR)
    fills = [bytes(SECTOR), b"\xff" * SECTOR, chance.randbytes(SECTOR), sound[other:][:SECTOR]]
    data[at : at + SECTOR] = chance.choice(fills)
    return data[: len(sound)]


def most_reserved():
    """This counts memory that was asked for and never touched, too."""
    return 1024 * int(re.search(r"VmPeak:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main(trials, folder, models):
    path, array = folder / "damaged.h5", folder / "x.npy"
    inputs = [np.ones((1, *s[1:]), "f") for m in models for s in cnnscope.load(m).inputs.values()]
    for model, x in zip(models, inputs, strict=True):
        assert not cnnscope.load(model).run(x).skipped
    reserved, outcomes = most_reserved(), collections.Counter()
    for seed in range(trials):
        model, x = models[seed % len(models)], inputs[seed % len(models)]
        path.unlink(missing_ok=True)
        path.write_bytes(damaged(model.read_bytes(), seed))
        np.save(array, x)
        where = f"seed {seed} of {model.name}"

        command = [PROGRAM, "dump", path, array, "-o", folder / "out.npz", "--threads", "1"]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE)
        assert done.returncode in (0, 1, 2, 3), (where, done)
        assert done.returncode == 0 or done.stderr.startswith(b"cnnscope: "), (where, done)
        assert b"HDF5-DIAG" not in done.stderr and b"HDF5:" not in done.stderr, (where, done)
        assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 < GIGABYTE, where
        outcomes[f"exit {done.returncode}"] += 1
        (folder / "out.npz").unlink(missing_ok=True)

        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        try:
            cnnscope.load(path).run(x, threads=1)
        except cnnscope.Error:
            outcomes["refused in Python"] += 1
        assert most_reserved() - reserved < GIGABYTE, where
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
    print(f"{trials} trials, {dict(sorted(outcomes.items()))}, at most {peak} MB")


if __name__ == "__main__":
    faulthandler.enable()
    main(int(sys.argv[1]), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])

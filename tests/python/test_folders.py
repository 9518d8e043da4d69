"""What `maps` and `scan` read from a folder, and how they share one to write into."""

import shutil
import subprocess
from pathlib import Path

import cnnscope
import pytest
from scan_support import save_network, save_pictures
from sheet_support import manifest_of
from support import PROGRAM, assert_close, run_program

# A model, four pictures, and what version 0.1.0 wrote: maps of one, and a scan of the first two.
RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def model(tmp_path):
    return save_network(tmp_path / "model.onnx")


@pytest.fixture
def pictures(tmp_path):
    return save_pictures(tmp_path / "pictures", each=1)


def names_read(command, output):
    if command == "scan":
        return sorted(path.name for path in cnnscope.Scan.load(output).pictures)
    return sorted(Path(entry["input"]).name for entry in manifest_of(output)["pictures"])


@pytest.mark.parametrize("command", ["maps", "scan"])
def test_both_commands_read_the_same_files_and_name_the_rest(command, model, pictures, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    shutil.copy(pictures / "cats/00.png", tmp_path / "elsewhere/linked.png")
    (pictures / "more").symlink_to(tmp_path / "elsewhere")
    (pictures / "again").symlink_to(pictures / "cats")
    (pictures / "unmounted").symlink_to(tmp_path / "nothing")
    (pictures / "cats/notes.txt").write_text("no picture")
    (pictures / ".thumbnail.png").write_bytes((pictures / "cats/00.png").read_bytes())
    run_program("scan", model, pictures / "cats", "-o", pictures / "scanned")
    run_program("maps", model, pictures / "cats/00.png", "-o", pictures / "drawn")
    own = len([*(pictures / "scanned").iterdir(), *(pictures / "drawn").iterdir()])

    done = run_program(command, model, pictures, "-o", tmp_path / "out", status=3)
    read = [*["00.png"] * 3, "linked.png", "twin.png", "unmounted"]
    assert names_read(command, tmp_path / "out") == read
    for line in [
        "skipped 1 file (not pictures): cats/notes.txt",
        "skipped 1 name (hidden): .thumbnail.png",
        f"skipped {own} files (written by cnnscope): drawn/",
        "lies above): again",
        "unmounted: ",
    ]:
        assert line in done.stderr


def test_python_is_told_what_a_scan_skipped_or_left_out(model, pictures, tmp_path):
    (pictures / "notes.txt").write_text("no picture")
    scan = cnnscope.load(model).scan(pictures)
    assert "skipped 1 file (not pictures): notes.txt" in scan.notes
    (pictures / "horses/00.png").unlink()
    with pytest.warns(UserWarning, match="horses/00.png") as caught:
        scan.write(tmp_path / "out")
    assert caught[0].filename == __file__


def test_two_runs_into_one_folder_take_turns(model, tmp_path):
    out, runs = tmp_path / "out", []
    for name in "ab":
        folder = tmp_path / name
        save_pictures(folder / name, each=8)
        runs.append([PROGRAM, "maps", model, folder, "-o", out, "--threads", "1"])
    started = [subprocess.Popen(run, stderr=subprocess.DEVNULL) for run in runs]
    assert [run.wait(120) for run in started] == [0, 0]
    listed = {entry["folder"] for entry in manifest_of(out)["pictures"]}
    assert {path.name for path in out.iterdir()} == listed | {"index.html", "manifest.json"}


def test_neither_command_replaces_the_others_results(model, pictures, tmp_path):
    for first, second in [("maps", "scan"), ("scan", "maps")]:
        run_program(first, model, pictures, "-o", tmp_path / first)
        before = (tmp_path / first / "index.html").read_bytes()
        done = run_program(second, model, pictures, "-o", tmp_path / first, status=2)
        assert "will not replace it" in done.stderr
        assert (tmp_path / first / "index.html").read_bytes() == before


def test_maps_of_the_first_release_are_recognised(tmp_path):
    out = shutil.copytree(RELEASED / "maps", tmp_path / "maps")
    shutil.copy(out / "001_relu.png", out / "mine.png")
    picture = RELEASED / "pictures/dark/0.png"
    run_program("maps", RELEASED / "model.onnx", picture, "-o", out, "--layers", "conv")
    left = ["000_conv.png", "index.html", "manifest.json", "mine.png"]
    assert sorted(path.name for path in out.iterdir()) == left


def test_a_scan_of_the_first_release_resumes(tmp_path):
    out = shutil.copytree(RELEASED / "scan", tmp_path / "scan")
    arguments = ["scan", RELEASED / "model.onnx", RELEASED / "pictures", "-o"]
    assert "resuming: 2 of 4 pictures" in run_program(*arguments, out).stderr
    run_program(*arguments, tmp_path / "afresh", "--preprocess", "unit")
    resumed, afresh = (cnnscope.Scan.load(tmp_path / name)["relu"] for name in ("scan", "afresh"))
    assert resumed.top_pictures.tolist() == afresh.top_pictures.tolist()
    for column in ("mean", "variance", "class_means", "top_values"):
        got, want = (getattr(layer, column)[..., :4] for layer in (resumed, afresh))
        assert_close(got, want, 1e-5)


@pytest.mark.parametrize("form", ["--csv", "--json"])
def test_a_result_that_cannot_be_printed_is_an_error(form, model):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [PROGRAM, "summary", model, form], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert b"standard output could not be written" in done.stderr

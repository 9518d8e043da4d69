"""What all commands share: the help, mistyped words, default outputs and progress."""

import shutil

import pytest
import viewer_support as net
from sheet_support import files_in
from support import commands, run_program


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder that holds net.onnx, cat.png and pictures/."""
    net.save_classifier(tmp_path / "net.onnx")
    net.save_picture(tmp_path / "cat.png", 0)
    (tmp_path / "pictures").mkdir()
    for number in range(20):
        net.save_picture(tmp_path / "pictures" / f"{number}.png", number)
    return lambda command, *rest, **options: run_program(
        command, "net.onnx", *rest, cwd=tmp_path, **options
    )


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["explian", "a", "b"], "Did you mean 'explain'?"),
        (["map", "--help"], "Did you mean 'maps'?"),
        (["resnet50.onnx", "cat.jpg"], "one of predict, maps"),
        (["convert"], "python -m cnnscope convert"),
        (["maps", "a", "b", "--lables", "c"], "no option --lables. Did you mean '--labels'?"),
    ],
)
def test_a_mistyped_word_gets_the_nearest(words, advice):
    assert advice in run_program(*words, status=2).stderr


def test_the_help_fits_a_terminal():
    for command in ["", *commands()]:
        text = run_program(*command.split(), "--help").stdout
        assert run_program("help", *command.split()).stdout == text
        assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["explain", "cat.png"], "net-cat-explain{}.png"),
        (["explain", "pictures/"], "net-pictures-explain{}"),
        (["invert", "cat.png", "--layer", net.RELU, "--steps", 2], "net-cat-invert{}.png"),
        (["dump", "cat.png"], "net-cat-dump{}.npz"),
    ],
)
def test_a_default_name_is_always_a_new_one(words, name, run, tmp_path):
    first, second, third, fourth = (tmp_path / name.format(n) for n in ("", "-2", "-3", "-4"))
    assert first.name in run(*words).stderr and first.exists()
    second.write_text("mine")
    third.symlink_to("nowhere")
    before = files_in(tmp_path)
    assert fourth.name in run(*words).stderr and fourth.exists()
    assert before.items() < files_in(tmp_path).items() and third.is_symlink()


@pytest.mark.parametrize(
    ("words", "name"),
    [(["maps", "cat.png"], "net-cat-maps"), (["scan", "pictures/."], "net-pictures-scan")],
)
def test_a_default_folder_is_used_again_unless_it_is_the_users(words, name, run, tmp_path):
    for _ in range(2):
        assert f"{name}/index.html" in run(*words).stderr
    shutil.rmtree(tmp_path / name)
    (tmp_path / name).mkdir()
    (tmp_path / name / "index.html").write_text("mine")
    assert "will not replace" in run(*words, status=2).stderr
    assert files_in(tmp_path / name) == {"index.html": b"mine"}


def test_parts_of_a_scan_do_not_share_a_default_folder(run):
    assert "--merge net-pictures-scan-2of3" in run("scan", "pictures", "--part", "2/3").stderr


def test_explain_draws_nothing_unasked_beside_json(run, tmp_path):
    before = files_in(tmp_path)
    run("explain", "cat.png", "--json")
    assert files_in(tmp_path) == before


def test_progress_in_a_log_is_a_line_or_two(run):
    log = run("maps", "pictures", "--layers", net.RELU).stderr
    lines = [line for line in log.splitlines() if "/20 pictures" in line]
    assert len(lines) <= 2 and lines[-1].startswith("20/20 pictures done in")
    assert "\r" not in log

import textwrap

import numpy as np
import pytest
from ipykernel.compiler import XCachingCompiler
from IPython.core.error import UsageError

from cube_magic import CompileError, KernelFault
from cube_magic.notebook import magic

FLIP = """\
def flip(x: Array[f32]):
    tile = SharedMemory(f32, CUBE_DIM)
    tile[UNIT_POS] = x[UNIT_POS]
    sync_cube()
    x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
"""
LAUNCH = "x = np.arange(8, dtype=np.float32)\nflip[1, 8](x)\n"
CELL = f"%%cube\n{FLIP}{LAUNCH}"
PICTURE = """\
flip: 8 units
32 B of shared memory
  buffer  type    offset  size  arena                     alive
  tile    f32[8]       0    32  ████████████████████████  lines 4–6"""
TWO_BUFFERS = """\
def twice(x: Array[f32], N: comptime = 256):
    a = SharedMemory(f32, N)
    b = SharedMemory(f32, N)
    a[UNIT_POS] = x[UNIT_POS]
    sync_cube()
    v = a[0]
    sync_cube()
    b[UNIT_POS] = v
    sync_cube()
    x[UNIT_POS] = b[1]
"""


@pytest.mark.parametrize(
    "cell",
    [
        CELL,
        CELL.replace("\n", "\r\n"),
        CELL.replace("    ", "\t"),
        "\n  \n" + CELL,
        textwrap.indent(CELL, "    "),
        "%%cube\n" + textwrap.indent(FLIP + LAUNCH, "\t"),
        "\r\n" + textwrap.indent(CELL, "  ").replace("\n", "\r\n"),
        CELL.replace("%%cube", "%%cube   # a comment"),
    ],
    ids=["clean", "crlf", "tabs", "blank line", "indent", "indented body", "all at once", "comment"],
)
def test_a_pasted_cell_is_as_the_clean_one(notebook, cell):
    notebook.run(cell)
    assert notebook.names["x"].tolist() == [7, 6, 5, 4, 3, 2, 1, 0]
    assert notebook.texts == [PICTURE]
    assert "Ran on the simulator" in notebook.pictures[0]["text/html"]


def test_a_comment_above_the_magic_counts_as_a_line(notebook):
    notebook.run(f"# @title Flip\n{CELL}")
    assert notebook.texts == [PICTURE.replace("4–6", "5–7")]


def test_the_cell_is_ordinary_python(notebook):
    assert notebook.run(f"{CELL}import asyncio\nawait asyncio.sleep(0)\nhere = %pwd\nfloat(x[0])") == 7
    assert notebook.names["here"]
    error = notebook.error("%%cube\n\n1 / 0")
    assert isinstance(error, ZeroDivisionError)
    assert error.__traceback__.tb_next.tb_lineno == 3


@pytest.mark.parametrize("wrapper", ["%%time\n{}", "get_ipython().run_cell_magic('cube', '', {!r})"])
def test_it_runs_inside_other_magics(notebook, wrapper):
    notebook.run(wrapper.format(CELL if "time" in wrapper else FLIP + LAUNCH))
    assert notebook.texts == [PICTURE]


def test_only_missing_names_are_imported(notebook):
    notebook.run("exp = 'mine'\nTensor = 'torch'")
    notebook.run("%%cube\ndef k(x: Tensor[f32, 1]):\n    x[0] = max(sqrt(x[0]), 1)\nexp")
    assert (notebook.names["exp"], notebook.names["Tensor"]) == ("mine", "torch")
    assert {"sqrt", "f32"} <= notebook.names.keys()
    assert not {"max", "sync_cube"} & notebook.names.keys()
    assert notebook.texts == ["k: 256 units (preview)\nno shared memory"]


def test_helpers_are_not_previewed_and_other_kernels_say_what_they_need(notebook):
    notebook.run(
        "%%cube\n"
        "def square(v: f32):\n    return v * v\n"
        "def clear(x: Array[f32]):\n    x[0] = 0\n"
        "def flat(x: Tensor[f32, 2]):\n    clear(x[UNIT_POS_Y])\n"
        "def vague(x, n: comptime):\n    x[0] = n\n"
    )
    assert notebook.texts == ["flat: 16 × 16 units (preview)\nno shared memory"]
    (line,) = notebook.printed.splitlines()
    assert "vague" in line and "`x`" in line and "`n`" in line


@pytest.mark.parametrize("body", ["assert CUBE_DIM == 96", "s = SharedMemory(f32, 64 - CUBE_DIM)"])
def test_an_error_that_hangs_on_the_guessed_size_is_a_note(notebook, body):
    cell = f"%%cube\ndef k(x: Array[f32]):\n    {body}\n"
    notebook.run(cell)
    assert "256 units, which is a guess" in notebook.printed and "line 3" in notebook.printed
    assert notebook.error(cell.replace("%%cube", "%%cube --cube-dim 256")).line == 3


def test_any_other_error_fails_the_cell_and_shows_no_frames(notebook):
    error = notebook.error("%%cube\ndef k(x: Array[f32], n: int):\n    s = SharedMemory(f32, n + CUBE_DIM)\n")
    assert isinstance(error, CompileError) and error.line == 3
    assert "^" in notebook.printed and ".py" not in notebook.printed


@pytest.mark.parametrize("launch", ["", "twice[1, 8](np.zeros(8, np.float32))"])
def test_a_kernel_over_the_limit_is_drawn_and_fails_the_cell(notebook, launch):
    error = notebook.error(f"%%cube --arch sm_86 --no-reuse\n{TWO_BUFFERS.replace('256', '16384')}{launch}")
    assert isinstance(error, CompileError) and "101,376" in str(error)
    (picture,) = notebook.pictures
    assert "29 KiB too much" in picture["text/html"] and "Ran on" not in picture["text/html"]


def test_a_helper_in_another_cell_is_followed_and_quoted(notebook):
    notebook.run("%%cube\ndef value():\n    return 1")
    notebook.run("%%cube\ndef k(x: Array[i32]):\n    x[0] = value()\nx = np.zeros(1, np.int32)\nk[1, 1](x)")
    notebook.run("%%cube\ndef value():\n    return 2")
    assert notebook.run("k[1, 1](x)\nx[0]") == 2
    notebook.run("%%cube\n\ndef value():\n    return missing")
    message = str(notebook.error("k[1, 1](x)"))
    assert "cell [6], line 4, in value" in message and "cell [3], line 3, in k" in message


@pytest.mark.parametrize("value", ["flip", "flip.inspect()", "flip.compile(x, cube_dim=8)"])
def test_a_kernel_as_the_cells_value_is_shown_once(notebook, value):
    kernel = notebook.run(CELL + value)
    assert notebook.pictures == []
    assert notebook.shell.display_formatter.format(kernel)[0]["text/plain"] == PICTURE


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--backend sim --arch 8.6", "backend=sim arch=sm_86"),
        ("--cube-dim 32,8", "cube_dim=(32, 8, 1)"),
        ("--cube-dim (32, 8) --unchecked", "cube_dim=(32, 8, 1) checked=False"),
        ("--cube-dim={2 * 32} --fast-math", "cube_dim=(64, 1, 1) fast_math=True"),
        ("--max-registers 32 --no-reuse", "max_registers=32 reuse=False"),
    ],
)
def test_flags_are_the_options_of_the_cells_kernels(notebook, flags, options):
    notebook.run(f"%%cube --quiet {flags}\n{FLIP}")
    assert repr(notebook.names["flip"]) == f"<kernel flip {options}>"
    assert notebook.pictures == []


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--fast", None),
        ("--nope", "--nope"),
        ("--arch sm_1", "sm_86"),
        ("--cube-dim a", "32,8"),
        ("--backend x", "sim"),
    ],
)
def test_a_bad_flag_is_named_and_nothing_runs(notebook, flags, named):
    result = notebook.attempt(f"%%cube {flags}\nran = True")
    assert ("ran" in notebook.names) == result.success == (named is None)
    assert named is None or named in str(result.error_in_exec)


def test_config_gives_way_to_flags_and_flags_to_the_decorator(notebook):
    notebook.run("%config CubeMagics.reuse = False\n%config CubeMagics.cube_dim = (8, 4)")
    notebook.run(f"%%cube\n{TWO_BUFFERS}")
    assert (
        "8 × 4 units" in notebook.texts[0] and "2,048 B of shared memory, with reuse off" in notebook.texts[0]
    )
    notebook.run(f"%%cube --cube-dim 64\n@cube(reuse=True)\n{TWO_BUFFERS}")
    assert (
        "64 units" in notebook.texts[0]
        and "1,024 B of shared memory, 2,048 B end to end" in notebook.texts[0]
    )


def test_flags_steer_other_cells_kernels_only_while_the_cell_runs(notebook):
    notebook.run(f"%%cube --quiet\n{TWO_BUFFERS}x = np.zeros(8, np.float32)")
    notebook.error(
        "%%cube --no-reuse\ntwice[1, 8](x)\nsize = twice._launcher.latest.variant.layout.size\n1 / 0"
    )
    assert notebook.run("twice[1, 8](x)\nsize, twice._launcher.latest.variant.layout.size") == (2048, 1024)


def test_check_fails_the_cell_and_puts_findings_on_their_lines(notebook):
    notebook.run(CELL.replace("%%cube", "%%cube --check"))
    assert "no findings" in notebook.texts[0]
    error = notebook.error(CELL.replace("%%cube", "%%cube --check").replace("sync_cube()", "pass"))
    assert "race" in str(error)
    assert notebook.pictures[0]["text/html"].count('<em class="flag finding">race</em>') == 2


def test_check_says_when_it_had_no_launch_to_check(notebook):
    notebook.run(f"%%cube --check\n{FLIP}")
    assert "`flip` was not checked" in notebook.printed


@pytest.mark.parametrize("cell", ["%%cube\npass", "pass"])
def test_a_late_fault_fails_the_cell_that_was_running(notebook, monkeypatch, cell):
    def synchronize():
        raise KernelFault(None, "from the device")

    monkeypatch.setattr(magic, "synchronize", synchronize)
    assert isinstance(notebook.error(cell), KernelFault)
    assert "from the device" in notebook.printed


@pytest.mark.gpu
def test_a_fault_on_device_arrays_is_raised_by_the_end_of_the_cell(notebook):
    error = notebook.error(f"%%cube --backend cuda\nimport cupy\n{FLIP}flip[1, 8](cupy.zeros(7, 'f'))")
    assert isinstance(error, IndexError)
    assert notebook.run("x = cupy.arange(8, dtype='f')\nflip[1, 8](x)\nfloat(x[0])") == 7


def test_cuda_cpp_gets_our_spellings(notebook):
    error = notebook.error("%%cube\n// add\n__global__ void add(float *x) {\n  x[threadIdx.x] += 1;\n}\n")
    assert isinstance(error, CompileError) and error.line == 3
    assert all(name in notebook.printed for name in ("UNIT_POS_X", "sync_cube()", "SharedMemory"))


def test_cuda_cpp_in_a_string_or_a_comment_is_not_taken_for_code(notebook):
    assert notebook.run('%%cube\n# like __shared__\ns = """\n__global__ void f() {\n}"""\nlen(s)') == 24
    assert isinstance(notebook.error("%%cube\n# like __shared__\ndef f(x:\n    pass"), SyntaxError)


def test_another_compilers_decorator_is_named(notebook):
    error = notebook.error("%%cube\n@cuda.jit\ndef k(x):\n    pass")
    assert isinstance(error, UsageError) and "remove `@cuda.jit`" in str(error)


@pytest.mark.parametrize("cell", ["x = 1\n%cube", f"import math\n{CELL}", f"%reload_ext cube_magic\n{CELL}"])
def test_the_magic_below_the_first_line_says_where_it_goes(notebook, cell):
    assert "must be the first line" in str(notebook.error(cell))


@pytest.mark.parametrize(
    "host",
    [
        "def main():\n    flip[1, 8](x)\nmain()",
        "def main(n=8):\n    flip.on('sim')[1, n](x)",
        "def show(n=3):\n    print(np.arange(n).tolist())\nshow()",
        "def reference(y):\n    y[:] = 0\nreference(x)",
    ],
)
def test_functions_for_the_host_are_not_taken_for_kernels(notebook, host):
    notebook.run(f"%%cube\n{FLIP}x = np.zeros(8, np.float32)\n{host}")
    assert [text.partition(":")[0] for text in notebook.texts] == ["flip"]
    assert "`" not in notebook.printed
    notebook.run(f"%%cube --quiet\n{host}")


def test_names_in_a_line_magic_are_imported_too(notebook):
    assert notebook.run("%%cube\n%time n = cdiv(9, 2)\nn") == 5


def test_a_helper_in_a_plain_cell_is_quoted_by_that_cells_number(notebook, monkeypatch):
    monkeypatch.setattr(notebook.shell.compile, "get_code_name", XCachingCompiler().get_code_name)
    notebook.run("def value(v):\n    return missing")
    error = notebook.error("%%cube\ndef k(x: Array[i32]):\n    x[0] = value(x[0])")
    assert "cell [2], line 2, in value" in str(error)


def test_a_cell_that_reloads_the_extension_stops_steering_launches(notebook):
    notebook.run(f"%%cube --check\n{FLIP}%reload_ext cube_magic")
    assert notebook.run(f"{LAUNCH}flip._launcher.latest.where") == "the simulator"


def test_reloading_leaves_one_set_of_hooks_and_unloading_none(notebook):
    notebook.run("%reload_ext cube_magic")
    notebook.run(CELL)
    assert notebook.texts == [PICTURE]
    notebook.run("%unload_ext cube_magic")
    assert isinstance(notebook.error(CELL), UsageError)
    assert notebook.shell.ast_transformers == []


def test_a_blank_cell_run_from_inside_does_not_end_the_outer_one(notebook):
    notebook.run(f"%%cube\n{FLIP}get_ipython().run_cell(' ')\n{LAUNCH}")
    assert notebook.texts == [PICTURE]


def test_a_terminal_gets_text_and_no_widgets(notebook, open_widgets):
    del notebook.shell.kernel
    notebook.run(CELL)
    assert list(notebook.shell.display_pub.outputs.values()) == [{"text/plain": PICTURE}]
    assert open_widgets() == 0
    assert np.array_equal(notebook.names["x"], np.arange(8)[::-1])


@pytest.mark.parametrize("magic", ["%%time", "%%timeit -n1 -r1", "%%capture", "%%prun -q"])
def test_a_cell_under_another_magic_runs_and_has_its_source(notebook, magic):
    notebook.run("out = np.zeros(1, np.float32)")
    notebook.run(f"{magic}\n%%cube --quiet\ndef k(x):\n    x[0] = 2\nk[1, 1](out)")
    assert notebook.names["out"][0] == 2
    notebook.attempt(f"{magic}\n%%cube\ndef k(x):\n    x[5] = 2\nk[1, 1](out)")
    assert ("x[5] = 2" in notebook.printed) == (magic != "%%capture")


@pytest.mark.parametrize("above", ["", "%%time\n"])
@pytest.mark.parametrize("character", "\f\v\x1c\x85\u2028")
def test_only_newlines_end_lines(notebook, above, character):
    notebook.run(f"# a{character}b\ndef size():\n    return len('a{character}b')")
    kernel = f"%%cube\n# a{character}b\ndef k(x: Array[i32]):\n    x[0] = size()\n"
    assert notebook.run(f"{above}{kernel}x = np.zeros(1, np.int32)\nk[1, 1](x)\nx[0]") == 3
    assert notebook.error(f"{above}{kernel}    x[0] = missing").line == 5

"""A newcomer's mistakes. Each test takes the cure from the message, and runs it."""

import os
import re
import signal
import textwrap
import threading

import pytest

X = "x = np.zeros(64, np.float32)"
FILL = "def k(x: Array[f32], n: int = 1):\n    x[ABSOLUTE_POS] = n\n"
BARE = FILL.replace(": Array[f32]", "")


def kernel(body, launch="k[1, 32](x)", flags="--quiet"):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"%%cube {flags}\ndef k(x: Array[f32]):\n{body}\n{X}\n{launch}"


def said(notebook, cell):
    """What the failing cell shows, which has none of our frames."""
    notebook.error(cell)
    assert "cube_magic" + os.sep not in notebook.printed
    return notebook.printed


@pytest.mark.parametrize(
    ("line", "wrong", "result"),
    [
        ("x[0] = {}.size", "SharedMemory(f32, 32, 32)", 1024),
        ("x[0] = {}.size", "SharedMemory(f32, 2, 3, 5)", 30),
        ("x[0] = {}.size", "LocalArray(f32, 2, 3)", 6),
        ("x[0] = {}.size", "SharedMemory[f32](32)", 32),
        ("x[0] = {}.size", "SharedMemory[f32](4, 8)", 32),
        ("x[0] = {}.size", "SharedMemory[f32, 8]", 8),
        ("x[0] = {}.size", "Array[f32](4)", 4),
        ("x[0] = {}.size", "Tensor(f32, (2, 2))", 4),
        ("x[{}] = 5", "UNIT_POS()", 5),
        ("x[0] = {}", "CUBE_DIM(0)", 32),
        ("x[0] = {}", "CUBE_DIM.y", 1),
        ("x[0] = {}", "CUBE_COUNT[2]", 1),
        ("x[0] = {}", "PLANE_DIM(0)", 32),
        ("x[0] = {}", "sqrt[9]", 3),
        ("{}", "atomic_add(x, 0, 1)", 32),
        ("{}", "atomic_compare_exchange(x, 0, 0, 7)", 7),
    ],
)
def test_a_name_of_the_language_in_another_tools_form(notebook, line, wrong, result):
    cure = re.search("Write `(.*?)`", said(notebook, kernel(line.format(wrong))))[1]
    notebook.run(kernel(line.format(cure)))
    assert notebook.names["x"][0] == result


def test_a_module_that_is_not_imported(notebook):
    cell = kernel("x[0] = math.sqrt(x[1] + 4)")
    notebook.run(re.search("import .*", said(notebook, cell))[0])
    assert notebook.run(f"{cell}\nx[0]") == 2


@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("x[ABSOLUTE_POS] = 1", 64),
        ("x[ABSOLUTE_POS - 90] += 1", 6),
        ("x.reshape(8, 8)[UNIT_POS, CUBE_POS * 4] = 1", 16),
        ("x.reshape(8, 8)[:, ABSOLUTE_POS] = 1", 64),
    ],
)
def test_an_access_with_no_guard(notebook, backend, line, written):
    launch = f"k.on('{backend}')[3, 32](x)"
    guard = re.search("under `(.*?)`", said(notebook, kernel(line, launch)))[1]
    assert notebook.run(kernel(f"{guard}\n    {line}", launch) + "\nx.sum()") == written


@pytest.mark.parametrize("call", ["k(2, 32)(x)", "k((2,), (32,), (x,))"])
def test_a_launch_with_parentheses(notebook, call):
    notebook.run(f"%%cube --quiet\n{FILL}{X}")
    cure = re.search(r"write `(.*?)`", said(notebook, call))[1]
    assert notebook.run(cure.replace("...", "x") + "\nx.sum()") == 64


def test_a_helper_keeps_its_own_error(notebook):
    notebook.run("%%cube\ndef f(a, b):\n    return a[b]")
    assert "launch" not in str(notebook.error("f(1, 2)"))


@pytest.mark.parametrize(
    ("launch", "cure"),
    [("k[2, 32]((x, 1))", "one by one"), ("k[2, 32](x, num_warps=1)", "leave out `num_warps`")],
)
def test_a_launch_as_for_cupy_or_triton(notebook, launch, cure):
    notebook.run(f"%%cube --quiet\n{FILL}{X}")
    assert cure in said(notebook, launch)


def test_a_float_cube_count_in_a_plain_cell(notebook):
    notebook.run(f"%%cube --quiet\n{FILL}{X}\nn, size = 64, 32")
    count, importing = re.findall("`(.*?)`", said(notebook, "k[n / size, size](x)"))
    assert importing in said(notebook, f"k[{count}, size](x)")
    assert notebook.run(f"{importing}\nk[{count}, size](x)\nx.sum()") == 64


@pytest.mark.parametrize(
    ("function", "launch"),
    [(FILL, "k[2, 32](x)"), (BARE, "k[2, 32](x)"), (BARE, "k(x)"), (BARE, "k.check[2, 32](x)")],
)
def test_a_cell_with_no_magic(notebook, function, launch):
    magic = re.search("put `(.*?)` on the first line", said(notebook, f"{function}{X}\n{launch}"))[1]
    assert notebook.run(f"{magic}\n{function}{X}\nk[2, 32](x)\nx.sum()") == 64


def test_a_def_that_is_not_at_the_top_level(notebook):
    cell = f"%%cube\n{X}\nif True:\n    {{}}\n{textwrap.indent(FILL, '    ')}k[2, 32](x)\nx.sum()"
    decorator = re.search("indented needs `(.*?)`", said(notebook, cell.format("pass")))[1]
    assert notebook.run(cell.format(decorator)) == 64


def test_numbas_forall(notebook):
    notebook.run(f"%%cube --quiet --cube-dim 32\n{FILL}{X}\nn = 64")
    cure = re.search("Write `(.*?)`", said(notebook, "k.forall(n)(x)"))[1]
    assert notebook.run(cure.replace("...", "x") + "\nx.sum()") == 64


def test_other_errors_of_a_plain_cell_are_left_alone(notebook):
    for cell in "missing", "[1][None]", "def f(): pass\nf + 1":
        assert not hasattr(notebook.error(cell), "__notes__")


def test_shared_memory_above_the_def(notebook):
    declaration = "s = SharedMemory(f32, 32)"
    cell = kernel("x[0] = len(s)")
    assert "Move it inside the `def`" in said(notebook, cell.replace("def k", f"{declaration}\ndef k"))
    assert notebook.run(kernel(f"{declaration}\nx[0] = len(s)") + "\nx[0]") == 32


@pytest.mark.parametrize(
    "cell",
    [
        f"%%cube\n{X}\ndef k(x):\n    x[:] = 1\n\n    k[2, 32](x)",
        f"%%cube --cube-dim 32\n{X}\n{FILL}    k.over(64)(x)",
        f"%%cube\n{X}\n{FILL}def other(x):\n    x[UNIT_POS] = 2\n    k.on('sim')[2, 32](x)",
    ],
)
def test_a_launch_that_is_indented_into_a_kernel(notebook, cell):
    assert "Unindent it" in said(notebook, cell)
    *lines, launch = cell.split("\n")
    assert notebook.attempt(cell).error_in_exec.line == len(lines) + 1
    assert notebook.run("\n".join([*lines, launch.strip(), "x.sum()"])) == 64


def test_a_host_function_may_define_a_kernel_and_launch_another(notebook):
    inner = textwrap.indent("@cube\n" + FILL.replace("def k", "def inner"), "    ")
    cell = f"%%cube\n{X}\n{FILL}def main():\n{inner}    k[cdiv(64, 32), 32](x)\nmain()\nx.sum()"
    assert notebook.run(cell) == 64


def test_a_host_function_may_pass_the_languages_names_to_a_kernel(notebook):
    cell = kernel(
        "x[AXIS] = OP(1)", "def main(op=plane_sum):\n    k[1, 32](x, op, UNIT_POS_X)\nmain()\nx[31]"
    )
    assert notebook.run(cell.replace("Array[f32]", "Array[f32], OP: comptime, AXIS: comptime")) == 32


def test_a_function_that_is_annotated_for_the_host(notebook):
    cell = "%%cube\ndef f(x: np.ndarray):\n    x[0] = 1"
    notebook.run(cell)
    assert "plain cell" in notebook.printed and not notebook.pictures
    cure = re.search("such as `(.*?)`", notebook.printed)[1]
    assert notebook.run(f"{X}\nf(x)\nx[0]") == 1
    notebook.run(cell.replace("x: np.ndarray", cure))
    assert notebook.pictures
    assert "Array[f32]" in said(notebook, cell.replace("[0]", "[UNIT_POS]"))


@pytest.mark.parametrize("line", ["%time x[0] = 1", "!ls", "here = %pwd"])
def test_a_magic_in_a_kernel(notebook, line):
    assert "Move it out of the function" in said(notebook, kernel(line))


LOAD = "s = SharedMemory(f32, 64)\ns[UNIT_POS] = 1\nsync_cube()\n"
ADD = "s[UNIT_POS] += s[UNIT_POS + step]"


def with_barrier_after(cell, number):
    """After the whole statement that starts on that line, at its indent."""
    lines = cell.split("\n")
    indent = re.match(" *", lines[number - 1])[0]
    end = next(n for n in range(number, len(lines)) if not lines[n].startswith(f"{indent} "))
    return "\n".join([*lines[:end], f"{indent}sync_cube()", *lines[end:]])


@pytest.mark.parametrize(
    "steps",
    [
        f"step = 32\nwhile step:\n    if UNIT_POS < step:\n        {ADD}\n    step //= 2",
        f"for step in 32, 16, 8, 4, 2, 1:\n    if UNIT_POS < step:\n        {ADD}",
        f"for n in range(6):\n    step = 32 >> n\n    if n < 40:\n        if UNIT_POS < step:\n            {ADD}",
        "\n".join(f"if UNIT_POS < {n}:\n    {ADD.replace('step', str(n))}" for n in (32, 16, 8, 4, 2, 1)),
    ],
    ids=["while", "unrolled", "nested", "written out"],
)
def test_a_race_inside_an_if_is_cured_after_it(notebook, steps):
    cell = kernel(f"{LOAD}{steps}\nx[UNIT_POS] = s[0]", "k[1, 64](x)", "--check --quiet")
    for _ in range(6):
        if error := notebook.attempt(cell).error_in_exec:
            cell = with_barrier_after(cell, int(re.search(r"after the `if` on line (\d+)", str(error))[1]))
    assert cell.count("sync_cube()") > 1 and notebook.run(f"{cell}\nx[0]") == 64


@pytest.mark.parametrize(
    ("guarded", "cure"),
    [
        ("s[UNIT_POS] = 2\n    x[UNIT_POS] = s[UNIT_POS + 1]", "enter the `if` on line 6: split it in two"),
        (
            "for n in range(3):\n        s[UNIT_POS + n] = n",
            "enter the `if` on line 6: move it inside the loop",
        ),
        ("s[UNIT_POS] += s[UNIT_POS + 1]", "outside the `if` on line 6, then write"),
    ],
)
def test_no_barrier_is_advised_where_only_some_units_are(notebook, guarded, cure):
    cell = kernel(f"{LOAD}if UNIT_POS < 16:\n    {guarded}", "k[1, 64](x)", "--check --quiet")
    assert cure in said(notebook, cell)


def conflicting(shape, index, flags="--check --quiet"):
    body = f"s = SharedMemory({shape})\ni = UNIT_POS * 32\ns[{index}] = 1"
    return kernel(body, "k[1, 32](x)\nk[1, 16](x)", flags)


@pytest.mark.parametrize("element", ["f32", "f16", "f64", "Vector[f32, 4]"])
def test_check_names_each_launchs_bank_conflict_and_the_padding(notebook, element):
    notebook.run(conflicting(f"{element}, (32, 32)", "UNIT_POS, 0"))
    assert notebook.printed.count("-way bank conflict") == 2
    shape = re.search("shape `(.*?)`", notebook.printed)[1]
    notebook.run(conflicting(f"{element}, {shape}", "UNIT_POS, 0"))
    assert notebook.printed == ""


def test_padding_for_one_axis(notebook):
    notebook.run(conflicting("f32, 1024", "i"))
    assert "32-way" in notebook.printed and "16-way" in notebook.printed
    length, index = re.search(r"length `(.*?)`, and write `s\[(.*?)\]`", notebook.printed).groups()
    notebook.run(conflicting(f"f32, {length}", index))
    assert notebook.printed == ""


def test_no_padding_is_advised_where_it_would_not_help(notebook):
    notebook.run(conflicting("f32, (2, 1024)", "0, i"))
    assert "neighbouring elements" in notebook.printed and "Pad" not in notebook.printed


def test_check_tells_of_the_launches_that_the_picture_leaves_out(notebook):
    notebook.run(conflicting("f32, (32, 32)", "UNIT_POS, 0", "--check"))
    assert "32-way" in notebook.printed and "16-way bank conflict. Pad the rows" in notebook.texts[0]
    notebook.run(kernel("x[UNIT_POS] = 1", "for _ in range(3):\n    k[1, 32](x)", "--check"))
    assert notebook.printed == "k: no findings in 1 cube of 32 units (3 launches)\n"


@pytest.mark.parametrize("backend", ["sim", "cpu"])
@pytest.mark.parametrize("loop", ["while x[1] < n:", "for _ in range(n * n):"])
def test_an_interrupt_names_the_kernel_and_its_line(notebook, backend, loop):
    body = f"x[2] = 1\n    {loop} x[0] = x[0] * 0.5 + 1"
    notebook.run(
        f"%%cube --quiet --backend {backend}\ndef endless(x, n: i64):\n    {body}\n{X}\nendless[1, 1](x, 0)"
    )
    x = notebook.names["x"]

    def interrupt():
        while not x[0]:
            threading.Event().wait(0.01)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    shown = said(notebook, "endless[1, 1](x, 2**31)")
    assert "KeyboardInterrupt" in shown and "line 4, in endless" in shown and len(shown.splitlines()) < 15

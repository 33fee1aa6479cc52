"""Tab, Shift-Tab and `?` in a notebook that has run no `%%cube` cell yet. `|` is the cursor."""

import pytest
from IPython.core.completer import provisionalcompleter
from IPython.utils.tokenutil import token_at_cursor

HEAD = """\
%%cube --check
def k(
    x: Array[f32], any_array,
    n: int,
):
    tile, full = SharedMemory(f32, (16, 16)), SharedBarrier(1)
    acc = Fragment(f32, (16, 8))
    for i in range(n):
        row = tile[i]
        """


def completions(notebook, cell):
    """What each leaves before the cursor."""
    cursor, text = cell.index("|"), cell.replace("|", "")
    with provisionalcompleter():
        found = notebook.shell.Completer.completions(text, cursor)
        return {(text[: one.start] + one.text).rpartition("\n")[2].strip() for one in found}


@pytest.fixture(autouse=True)
def without_jedi(notebook):
    """It takes seconds to start."""
    notebook.shell.Completer.use_jedi = False


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("sync_c|", ["sync_cube"]),
        ("x[UNIT_POS_P|]", ["x[UNIT_POS_PLANE"]),
        ("tile.fr|", ["tile.free"]),
        ("x.s|", ["x.shape", "x.size", "x.strides"]),
        ("any_array.nd|", ["any_array.ndim"]),
        ("v = 1 + row.unch|", ["v = 1 + row.unchecked"]),
        ("x[1:3].reshape(1, 2)[0].T.vi|", ["x[1:3].reshape(1, 2)[0].T.view"]),
        ("(acc * 2).T\n        twice = 2 * acc\n        twice.r|", ["twice.rows"]),
        ("full[0].ar|", ["full[0].arrive"]),
        ("print(1,\n            tile.fr|", ["tile.free"]),
        ("s = SharedMemory(f32, (4, 8), swi|", ["s = SharedMemory(f32, (4, 8), swizzle="]),
        ("x[i].fr|", []),
        ("n.fr|", []),
        ("# sync_c|", []),
    ],
)
def test_tab_in_a_kernel(notebook, typed, expected):
    notebook.run("x = np.zeros(3)")
    assert completions(notebook, HEAD + typed + "\n    broken(") == set(expected)


def test_a_parameter_hides_the_notebooks_array_only_inside_its_function(notebook):
    notebook.run("x = np.zeros(3)")
    assert "x.sum" in completions(notebook, f"{HEAD}pass\nx.s|")
    assert "x.sum" not in completions(notebook, f"{HEAD}x.s|")


def test_the_languages_names_are_offered_only_where_they_are_imported(notebook):
    assert completions(notebook, "cdi|") == set()
    assert completions(notebook, "# a title\n%%time\n%%cube\ncdi|") == {"cdiv"}


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("%%cube --ch|\npass", ["%%cube --check"]),
        ("%%cube --quiet --c|", ["%%cube --quiet --check", "%%cube --quiet --cube-dim"]),
        ("%%cube --backend c|", ["%%cube --backend cuda", "%%cube --backend cpu"]),
        ("%%cube --arch=sm_9|", ["%%cube --arch=sm_90"]),
        ("%cube_load transp|", ["%cube_load transpose"]),
    ],
)
def test_tab_after_a_magic(notebook, typed, expected):
    assert completions(notebook, typed) == set(expected)


def shift_tab(notebook, cell):
    """As ipykernel does it."""

    def do_inspect(code, cursor_pos):
        return notebook.shell.object_inspect_mime(token_at_cursor(code, cursor_pos))["text/plain"]

    notebook.shell.kernel.do_inspect = do_inspect
    notebook.run("%reload_ext cube_magic")
    return notebook.shell.kernel.do_inspect(cell.replace("|", ""), cell.index("|"))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("s = SharedMemory(|", "swizzle"),
        ("UNIT_P|OS", "threadIdx"),
        ("x.view(|", "reinterpret_cast"),
        ("x.sh|ape", "The length of each axis"),
        ("np.zeros(|", "filled with zeros"),
    ],
)
def test_shift_tab(notebook, typed, expected):
    notebook.run("x = np.zeros(3)")
    assert expected in shift_tab(notebook, HEAD + typed)


def test_help_imports_nothing_and_gives_way_to_the_notebooks_names(notebook):
    notebook.run("plane_sum?")
    assert "The sum of x over the plane" in notebook.printed and "plane_sum" not in notebook.names
    notebook.run("def plane_sum():\n    'mine'\nplane_sum?")
    assert "mine" in notebook.printed
    notebook.run("%unload_ext cube_magic")
    notebook.run("plane_max?")
    assert "not found" in notebook.printed


@pytest.mark.parametrize(
    ("asked", "answer"), [("plane_sum?", "over the plane"), ("tile.free?", "Ends the life")]
)
def test_a_question_in_a_kernels_body_is_answered(notebook, asked, answer):
    assert f"remove `{asked}` from line 10" in str(notebook.error(HEAD + asked))
    assert answer in notebook.printed and "Traceback" not in notebook.printed


def test_a_kernels_help_has_its_annotations(notebook):
    notebook.run(
        "%%cube --quiet\ndef k(x: Tensor[f32, 2], a: f32, n: int = 3, N: comptime = 4):\n    'Mine.'"
    )
    shown = notebook.shell.object_inspect("k")
    assert shown["definition"] == "k(x: Tensor[f32, 2], a: f32, n: int = 3, N: 'comptime' = 4)"
    assert shown["docstring"] == "Mine."

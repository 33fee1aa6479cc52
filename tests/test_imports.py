"""The layers are import-linter's to check. This looks inside them."""

import grimp
import networkx as nx


def test_no_modules_import_one_another():
    """Imports for types and inside functions count too."""
    graph = grimp.build_graph("cube_magic", cache_dir=None)
    imports = nx.DiGraph({name: graph.find_modules_directly_imported_by(name) for name in graph.modules})
    assert imports.has_edge(
        "cube_magic.runtime.kernel", "cube_magic.runtime.launch.launcher"
    )  # neither is at the top
    assert [sorted(cycle) for cycle in nx.strongly_connected_components(imports) if len(cycle) > 1] == []

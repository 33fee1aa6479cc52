import pytest

from cube_magic.runtime.system import nvidia


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def hopper(request, monkeypatch):
    """Runs a test in the simulator, and on a Hopper GPU if there is one."""
    if request.param == "cuda" and nvidia.present_target().capability != 90:
        pytest.skip("needs a Hopper GPU")
    monkeypatch.setenv("CUBE_BACKEND", request.param)
    return request.param

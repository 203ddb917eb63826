import pytest

from sparkw2v.native.library import supported_instruction_sets


@pytest.fixture(params=supported_instruction_sets())
def isa(request, monkeypatch):
    monkeypatch.setenv("SPARKW2V_ISA", request.param)
    return request.param

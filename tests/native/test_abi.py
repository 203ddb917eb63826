"""The bindings read the C headers as a compiler does, and refuse a kernel built from others."""

import ctypes as c
import hashlib
import re
import shutil
import sys
from pathlib import Path

import pytest

from sparkw2v.native import library, sharding, sweep_topics, tables, topics
from tests.helpers import run

NATIVE = Path(__file__).parents[2] / "sparkw2v" / "native"
HEADERS = ("src/abi.h", "src/search/abi.h", "src/text/abi.h", "src/topics/abi.h")
INCLUDES = "#define W2V_ISA portable\n" + "".join(f'#include "{NATIVE / h}"\n' for h in HEADERS)
C_TYPES = {
    **{c.c_int32: "int32_t", c.c_uint32: "uint32_t", c.c_int64: "int64_t"},
    **{c.c_uint64: "uint64_t", c.c_float: "float", c.c_double: "double"},
}
CONSTANTS = {
    "W2V_FRAME_TRAILER": sharding.TRAILER,
    "W2V_RECENT_ROWS": sharding._RECENT_ROWS,
    "W2V_NO_PARENT": tables.NO_PARENT,
    "W2V_MAX_LEVELS": topics.MAX_LEVELS,
    "W2V_OPENER": topics.OPENER,
    "W2V_UNSEATED": topics.UNSEATED,
    "W2V_EXACT_CUSTOMERS": topics.EXACT_CUSTOMERS,
    "W2V_SINGLES_STRIDE": topics._SINGLES_STRIDE,
    "W2V_SADDLE_STEPS": topics._SADDLE_STEPS,
    "W2V_RECORD_UNIT": sweep_topics._UNIT,
    "W2V_GROUP_BYTES": sweep_topics._GROUP_BYTES,
    "W2V_GROUP_DISHES": sweep_topics._GROUP_DISHES,
    "W2V_TOKENS_AHEAD": sweep_topics._TOKENS_AHEAD,
    "W2V_MOST_ABREAST": sweep_topics.MOST_ABREAST,
}

pytestmark = pytest.mark.skipif(not (NATIVE / "src").is_dir(), reason="needs the C sources")


def digest_of(native):
    digests = "".join(hashlib.sha256((native / name).read_bytes()).hexdigest() for name in HEADERS)
    return int(hashlib.sha256(digests.encode()).hexdigest()[:7], 16)


def test_the_version_is_the_digest_of_the_headers():
    digest = digest_of(NATIVE)
    assert digest == library.ABI_VERSION
    assert library.library().w2v_abi_version() == digest


def layout_claims(struct):
    """C expressions that are true if the header lays the struct out as ctypes does."""
    name = struct.__name__
    yield f"sizeof({name}) == {c.sizeof(struct)}"
    for field, kind in struct._fields_:
        member = f"(({name} *)0)->{field}"
        yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
        yield f"sizeof({member}) == {c.sizeof(kind)}"
        if kind in C_TYPES:
            yield f"_Generic({member}, {C_TYPES[kind]}: 1, default: 0)"
        elif kind is c.c_void_p:
            yield f"sizeof(*{member})"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_ctypes_lays_out_every_struct_as_c_does():
    structs = list(vars(library.structs).values())
    assert {library.structs.w2v_text, library.structs.w2v_turn} < set(structs)
    claims = [claim for struct in structs for claim in layout_claims(struct)]
    claims += [f"{name} == {value}" for name, value in CONSTANTS.items()]
    source = f"#include <stddef.h>\n{INCLUDES}"
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    result = run("cc", "-fsyntax-only", "-xc", "-", input=source)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_every_exported_function_is_bound_with_its_types():
    preprocess = "cc", "-E", "-P", "-xc", "-"
    declared = re.findall(
        r'"default"\)\)\) (\w+ \*?)(\w+) ?\((.*?)\);', run(*preprocess, input=INCLUDES).stdout, re.S
    )
    assert len(declared) > 35
    scalars = {spelling: kind for kind, spelling in C_TYPES.items()} | {"w2v_status": c.c_int}

    def is_bound_as(declaration, kind):
        words = declaration.split()
        if "*" in declaration:
            return kind is c.c_void_p or kind._type_.__name__ in words
        return kind is {"void": None, "int": c.c_int, **scalars}[words[0]]

    for result, name, parameters in declared:
        bound = library.function(name.removesuffix("_portable"))
        types = [result, *(each for each in parameters.split(",") if each != "void")]
        for declaration, kind in zip(types, [bound.restype, *bound.argtypes], strict=True):
            assert is_bound_as(declaration, kind), (name, declaration)


@pytest.mark.skipif(not all(map(shutil.which, ["cc", "cmake"])), reason="needs cc and cmake")
@pytest.mark.parametrize("header", HEADERS)
def test_a_kernel_built_from_other_headers_is_named(header, tmp_path):
    shutil.copytree(NATIVE / "src", tmp_path / "src")
    shutil.copy(NATIVE / "CMakeLists.txt", tmp_path)
    changed = (tmp_path / header).read_text().replace("struct {", "struct { int64_t added;", 1)
    (tmp_path / header).write_text(changed)
    # The version is in one file, and building that alone is quick.
    run("cmake", "-G", "Unix Makefiles", ".", cwd=tmp_path, check=True)
    run("make", "src/cpu.o", cwd=tmp_path, check=True)
    kernel = tmp_path / "other.so"
    run("cc", "-shared", *tmp_path.rglob("cpu.c.o"), "-o", kernel, check=True)

    program = "from sparkw2v.native.library import library; library()"
    result = run(sys.executable, "-c", program, env={"SPARKW2V_LIBRARY": str(kernel)})
    versions = f"{digest_of(tmp_path):#x}, .* {library.ABI_VERSION:#x}"
    assert re.search(f"other.so is from another version: .*{versions}; reinstall", result.stderr)

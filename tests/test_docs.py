"""Runs the examples of the README and the docs as they are written, and checks what they name."""

import re
import shlex
import tomllib
from importlib.util import find_spec

import pytest

import sparkw2v
from docs.generate import format_pages, list_commands
from sparkw2v.base.naming import flag_of
from sparkw2v.cli.main import build_parser, main
from sparkw2v.errors import InputError
from sparkw2v.topics.settings import DECLARED as TOPIC_DECLARED
from sparkw2v.word2vec.settings import DOCUMENT_DECLARED
from sparkw2v.word2vec.training.memory import check_memory
from tests.doc_examples import (
    ELSEWHERE,
    PAGES,
    example_folder,
    examples_of,
    run_example,
    shell_lines,
)
from tests.helpers import ROOT
from tests.word2vec.training.test_placement import choose, zipf

MOST_WORDS = 18_000
WRITTEN = [ROOT / "CHANGELOG.md", *PAGES]
TEXT = "".join(page.read_text() for page in WRITTEN).replace("\\\n", " ")
SHELL_LINES = [
    line
    for code in re.findall(r"^```sh\n(.*?)^```", TEXT, re.M | re.S)
    for line in shell_lines(code)
]
EXAMPLES = [
    pytest.param(language, code, id=name, marks=[pytest.mark.full] * is_slow)
    for page in PAGES
    for name, language, code, is_slow in examples_of(page.stem, page.read_text())
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example_runs(spark, in_tasks, tmp_path, monkeypatch, language, code):
    with example_folder(spark, tmp_path, monkeypatch):
        run_example(spark, tmp_path, language, code)


@pytest.mark.parametrize("line", list(filter(ELSEWHERE.search, SHELL_LINES)))
def test_a_job_for_a_cluster_or_a_gpu_runs_here(spark, tmp_path, monkeypatch, line):
    """Without its options for spark-submit and its remote paths, and on the CPU."""
    arguments = re.split(r"jobs/train_word2vec\.py |^sparkw2v train ", line)[1]
    build_parser().parse_args(["train", *shlex.split(arguments)])
    local = re.sub(r"hdfs:///|s3://bucket/|--device cuda", "", arguments)
    with example_folder(spark, tmp_path, monkeypatch):
        assert main(["train", *shlex.split(local), "--master", "none"]) == 0


def test_the_scripts_benchmarks_and_extras_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(re.findall(r"'\.\[(\w+)\]'", TEXT)) <= set(project["optional-dependencies"])
    for path in re.findall(r"\b(?:scripts|jobs|conf)/[\w.-]*\w", TEXT):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"(?<=[ `])benchmarks(?:\.[a-z_]+)+", TEXT):
        assert find_spec(module), module


def test_the_pages_name_only_flags_that_exist():
    actions = (action for parser in list_commands().values() for action in parser._actions)
    flags = {flag for action in actions for flag in action.option_strings}
    usages = re.findall(r"(?:^|`)sparkw2v \w+ [^`\n]*|`--[^`\n]*", TEXT, re.M)
    of_other_programs = {"--no-deps", "--only", "--py-files"}
    assert set(re.findall(r"--[\w-]+", " ".join(usages))) - flags <= of_other_programs


def test_the_reference_has_every_name_setting_and_flag():
    pages = format_pages()
    assert {f"api/sparkw2v.{name}.rst" for name in sparkw2v.__all__} <= pages.keys()
    assert "findSynonyms" in pages["api/sparkw2v.Word2VecModel.rst"]
    for name, declared in (*DOCUMENT_DECLARED.items(), *TOPIC_DECLARED.items()):
        default = "" if declared.default is None else f" Default: `{declared.default}`."
        assert f"`{flag_of(name)}`\n: {declared.rule.help}.{default}" in pages["settings.md"]
    for command, parser in list_commands().items():
        section = pages["commands.md"].partition(f"## {command}\n")[2].partition("\n## ")[0]
        assert all(a.option_strings[0] in section for a in parser._actions[1:] if a.option_strings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overhead", "settings"),
    [
        *((f"{size} GiB", {"spark.executor.memoryOverhead": f"{size}g"}) for size in (16, 12, 8)),
        ("The default, 1 GiB", {}),
        ("The default, with dynamic allocation", {"spark.dynamicAllocation.enabled": "true"}),
    ],
)
def test_the_worked_example_of_sizing_is_what_a_fit_would_plan(monkeypatch, overhead, settings):
    monkeypatch.setattr("sparkw2v.spark.training.memory.machine_bytes", lambda: 64 << 30)
    monkeypatch.setattr("sparkw2v.spark.platform.cluster.running_slots", lambda _: 0)
    shape = {"instances": "8", "cores": "4", "memory": "10g"}
    conf = {f"spark.executor.{name}": value for name, value in shape.items()} | settings
    counts = zipf(5_000_000, 2 * 10**9)
    plan, _, backend = choose(counts, conf, preset="text", vectorSize=200, maxIter=3)
    rounds, needed = len(plan.rounds()), backend.memory_of(plan)[1].needed / 2**30
    try:
        check_memory(backend, plan)
    except InputError:
        rounds = "Refused"
    assert f"| {overhead} | {rounds} | {needed:.1f} GiB |" in TEXT


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in WRITTEN) <= MOST_WORDS


def test_every_page_that_the_source_names_exists():
    folders = "sparkw2v", "benchmarks", "conf", "examples", "jobs", "scripts"
    files = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    missing = [
        f"{path.relative_to(ROOT)}: {page.decode()}"
        for path in files
        if path.suffix != ".pyc"
        for page in re.findall(rb"docs/\w+\.md", path.read_bytes())
        if not (ROOT / page.decode()).exists()
    ]
    assert not missing


@pytest.mark.parametrize("page", WRITTEN, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

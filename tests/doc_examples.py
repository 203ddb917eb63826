"""Runs an example of the docs as it is written, among the files and names that it expects."""

import re
import shlex
import shutil
from contextlib import contextmanager, nullcontext
from pathlib import Path

from pyspark.sql import functions

import sparkw2v
from sparkw2v.cli.main import main
from tests.helpers import ROOT, SMALL_ROWS, run, token_table

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NAMES = {"w0": "paris", "w1": "a", "w2": "b", "w3": "the"}
ROWS = [[NAMES.get(word, word) for word in row] for row in SMALL_ROWS[:400]]
TEXT = "".join(" ".join(row) + "\n" for row in ROWS)
CLICKS = [(user, item, at) for user in range(100) for at, item in enumerate(ROWS[user])]
CATALOGUE = [("paris", "acme", "red"), ("a", "acme", "blue"), ("new", "acme", "red")]
EDGES = [(node, (node + step) % 20) for node in range(20) for step in (1, 2)]


def csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [[header], *rows])


FILES = {
    **dict.fromkeys(("clicks.csv", "later-clicks.csv"), csv("visitor,sku,at", CLICKS)),
    "edges.csv": csv("src,dst", EDGES),
    "labels.csv": csv("node,label", [(node, node // 10) for node in range(20)]),
    **dict.fromkeys(("corpus/a.txt", "today/a.txt", "held-out.txt"), TEXT),
    "items.csv": csv("item,brand,colour", CATALOGUE),
    "words.txt": "paris\n",
    "questions-words.txt": "a b paris the\n",
    "simlex999.txt": "a b 1\nparis b 2\nthe a 3\n",
    "glove.840B.300d.txt": "a 1 2\nb 3 4\n",
    "wiki.en.vec": "2 2\na 1 2\nb 3 4\n",
}
# These need a cluster, a GPU or a bucket. tests/cluster and tests/native/cuda run their like.
ELSEWHERE = re.compile(r"spark://|--py-files|--archives|--device cuda|s3://")


def examples_of(page, text):
    """Yields the name, language and code of a page's examples, and whether each is slow."""
    found = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S)
    for number, (language, code) in enumerate(found):
        if language == "python" or commands(code):
            # It makes 200 sweeps, or starts a JVM of its own.
            is_slow = page == "topics" or bool(re.search("^spark-submit", code, re.M))
            yield f"{page}-{number}", language, code, is_slow


def shell_lines(code):
    lines = code.replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith(("sparkw2v ", "spark-submit "))]


def commands(code):
    here = (line for line in shell_lines(code) if not ELSEWHERE.search(line))
    return [shlex.split(line, comments=True) for line in here]


@contextmanager
def example_folder(spark, tmp_path, monkeypatch):
    """What the examples take for granted, in a folder where the JVM works too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sparkw2v.cli.session.spark_session", lambda *_: nullcontext(spark))
    for name, content in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content)
    for name in ("conf", "jobs"):
        Path(name).symlink_to(ROOT / name)
    assert main(["train", "corpus", "--master", "none", "--output", "yesterday"]) == 0
    hadoop = spark._jvm.org.apache.hadoop.fs
    files = hadoop.FileSystem.get(spark._jsc.hadoopConfiguration())
    before = files.getWorkingDirectory()
    files.setWorkingDirectory(hadoop.Path(str(tmp_path)))
    try:
        yield
    finally:
        files.setWorkingDirectory(before)


def run_example(spark, folder, language, code):
    if language == "python":
        if 'load("model")' in code and 'save("model")' not in code:
            shutil.copytree("yesterday", "model")
        if '"vectors.arrow"' in code:
            sparkw2v.Vectors.load("yesterday").export("vectors.arrow", "mapped")
        exec(code.replace("hdfs://", str(folder)), variables(spark, code))
        return
    if code.startswith(("sparkw2v export model", "sparkw2v report model")):
        Path("yesterday").rename("model")
    if re.search(r"sessions(\.toml)? --initial-model yesterday", code):
        fresh = "train corpus --config conf/sessions.toml --output yesterday --overwrite"
        assert main([*fresh.split(), "--master", "none"]) == 0
    for program, *arguments in commands(code):
        if program == "sparkw2v":
            assert main(arguments) == 0
        else:
            done = run(program, *arguments)
            assert done.returncode == 0, done.stdout + done.stderr


def variables(spark, code):
    rows, model = token_table(spark, ROWS), sparkw2v.Word2VecModel.load("yesterday")
    if 'parquet("items")' in code:
        model.getVectors().toDF("item", "vector").write.parquet("items")
    lists = {
        "items": rows.tokens,
        "bought": functions.slice(rows.tokens, 1, 2),
        "user": rows.tokens[0],
    }
    return {
        **dict.fromkeys(("df", "new_rows"), rows.withColumns(lists)),
        **dict.fromkeys(("model", "earlier"), model),
        "clicks": spark.createDataFrame(CLICKS, ["visitor", "sku", "at"]),
        "catalogue": spark.createDataFrame(CATALOGUE, ["item", "brand", "colour"]),
        "edges": spark.createDataFrame(EDGES, ["src", "dst"]),
        **dict.fromkeys(("sentences", "more_sentences"), ROWS),
        "in_stock": ["a", "b", "paris"],
        "spark": spark,
        "functions": functions,
        "Word2Vec": sparkw2v.Word2Vec,
    }

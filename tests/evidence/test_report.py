from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from stage import ACCEPTS, finding, honest_files, rejects, submit, task, writes

from orchestrator.evidence import diffs, text
from orchestrator.evidence.report import report

HOSTILE = (
    "</pre></summary><img src=x onerror=alert(1)> ``` ![x](http://example.invalid/x) \x1b[2J\n\n# <script>1</script>"
)


def test_text_from_people_repositories_and_models_stays_text(stage):
    ruling = {"what": HOSTILE, "why": HOSTILE}
    stage.says("planner", submit(spec=HOSTILE, rulings=[ruling], tasks=[task("a", title=HOSTILE, spec=HOSTILE)]))
    stage.says("implementer", writes(honest_files("a", f"yes {HOSTILE}"), summary=HOSTILE, concerns=[HOSTILE]))
    stage.says("reviewer", rejects(finding(HOSTILE, detail=HOSTILE, file=HOSTILE), summary=HOSTILE), ACCEPTS)
    assert stage.run(goal=HOSTILE)["verdict"] == "ready"
    for html in (report(stage.state), MarkdownIt().render(report(stage.state, markdown=True))):
        page = BeautifulSoup(html, "html.parser")
        assert not page.find_all(["script", "link", "a"])
        assert all(image["src"].startswith("data:") for image in page.find_all("img"))
        assert page.get_text().count("<img src=x onerror=alert(1)>") > 8
    assert "\x1b" not in text.status(stage.state)


def test_an_open_finding_is_shown_at_its_line(stage):
    stage.says("implementer", writes(honest_files("a", "yes\nsecond\nthird")))
    stage.says("final-reviewer", submit(verdict="pass", findings=[finding("Odd", "minor", file="a.txt", line=2)]))
    stage.run(task("a"))
    change = BeautifulSoup(report(stage.state), "html.parser").get_text().partition("The change")[2]
    assert change.index("+ second") < change.index("Odd") < change.index("+ third")


@given(st.lists(st.tuples(st.sampled_from("+- "), st.text("ab'\"#@+-\\ \t{é")), min_size=1))
def test_highlighting_keeps_every_line_and_its_number(lines):
    body = "".join(f"\n{sign}{line}" for sign, line in lines)
    (file,) = diffs.parse(f"diff --git a/my f.py b/my f.py\n--- a/my f.py\n+++ b/my f.py\n@@ -1 +7 @@{body}")
    shown = "".join(piece for _, pieces in diffs.runs(file.lines[1:], file.path) for _, piece in pieces)
    assert (file.path, shown) == ("my f.py", "".join(f"{sign} {line}\n" for sign, line in lines))
    kept = sum(sign != "-" for sign, _ in lines)
    assert [number for number, _ in file.lines if number] == list(range(7, 7 + kept))

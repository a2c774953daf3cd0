from xml.etree.ElementTree import fromstring

from jobrunner.base.junit import Case, Suite, document


def test_the_strict_schemas_rules_hold():
    cases = [
        Case("a", "passes", secs=1e-7),
        Case("a", "fails\x00\x1b[31m", "failure", "two\nlines", "<body> \ud800"),
        Case("a", "dies", "error", kind="crashed", secs=1234.5),
        Case("a", "is known", "skipped"),
    ]
    root = fromstring(document([Suite("one", cases, started=86400.7), Suite(" ", [])]).encode())
    assert root.attrib == {}
    assert root[0].attrib == {
        **{"name": "one", "package": "one", "id": "0", "timestamp": "1970-01-02T00:00:00", "hostname": "localhost"},
        **{"tests": "4", "failures": "1", "errors": "1", "skipped": "1", "time": "1234.500"},
    }
    assert [child.tag for child in root[0]] == ["properties", *["testcase"] * 4, "system-out", "system-err"]
    assert [case.get("time") for case in root.iter("testcase")] == ["0.000", "0.000", "1234.500", "0.000"]
    assert root.find(".//failure").attrib == {"message": "two lines", "type": "failure"}
    assert root.find(".//error").get("type") == "crashed"
    assert root.find(".//skipped").attrib == {"message": ""}
    assert (root[1].get("name"), root[1].get("id")) == ("unnamed", "1")

"""A report as JUnit XML: a suite for each tileset, and a case for each check."""

import re
from xml.etree import ElementTree

from cook.verify.findings import Report, count

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_junit(report: Report) -> bytes:
    root = ElementTree.Element("testsuites", name="cook verify")
    for tileset in report.tilesets:
        suite = ElementTree.SubElement(root, "testsuite", name=tileset.path)
        for check in dict.fromkeys([*tileset.checks, *(finding.check for finding in tileset.findings)]):
            case = ElementTree.SubElement(suite, "testcase", classname=tileset.path, name=check)
            if lines := [f"{one.tile}: {one.message}" for one in tileset.findings if one.check == check]:
                summary = f"{count(len(lines), 'finding')}; {lines[0]}"
                ElementTree.SubElement(case, "failure", message=summary).text = "\n".join(lines)
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.set("failures", str(len(element.findall(".//failure"))))
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()

"""What the checks report, and that report as JUnit XML."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Violation(NamedTuple):
    """A failed check, without its location. `figure` is the count or the metres in `message`."""

    check: str
    message: str
    figure: float = 1


class Finding(NamedTuple):
    """A violation and its location: `tile` is "level/x/y", or the name of a file that is no tile."""

    tileset: str
    tile: str
    check: str
    message: str
    figure: float

    def __str__(self) -> str:
        return f"{self.tileset}: {self.tile}: {self.check}: {self.message}"


@dataclass
class Level:
    """One level's totals. `bound` needs a manifest; `samples`, `error` and `rms` need a source."""

    level: int
    tiles: int = 0
    triangles: int = 0
    bound: float | None = None
    samples: int = 0
    error: float | None = None
    rms: float | None = None


@dataclass
class TilesetReport:
    """One tileset, or one lone tile. `checks` names those that ran, whether or not they found anything.

    `samples` counts the source's samples by what became of them on the finest level, and `spot_checked` those
    that were also read without the cooker's reader.
    """

    path: str
    checks: list[str] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    samples: dict[str, int] = field(default_factory=dict)
    spot_checked: int = 0

    def add(self, where: object, found: Iterable[Violation]) -> None:
        self.findings += [Finding(self.path, str(where), v.check, v.message, float(v.figure)) for v in found]

    def withdraw(self, check: str) -> list[Finding]:
        """Remove the findings of one check and return them, the worst first."""
        found = [finding for finding in self.findings if finding.check == check]
        self.findings = [finding for finding in self.findings if finding.check != check]
        return sorted(found, key=lambda finding: -finding.figure)


@dataclass
class Report:
    """All that one run found."""

    tilesets: list[TilesetReport]

    @property
    def findings(self) -> list[Finding]:
        return [finding for tileset in self.tilesets for finding in tileset.findings]

    @property
    def ok(self) -> bool:
        return not self.findings


Violations = Iterator[Violation]


def count(number: int, noun: str, plural: str = "") -> str:
    """A number and its noun: "1 edge", "1,200 edges"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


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

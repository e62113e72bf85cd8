"""A Unity project that can run `mlcheck check` on itself."""

import json

from mlcheck.fixtures import unity_project
from support import mlcheck


class Project(unity_project.Project):
    def run(self, *options):
        self.save()
        return mlcheck("check", self.root, *options)

    def check(self, *options):
        result = self.run("--format", "json", *options)
        return Report(json.loads(result.stdout), result.exit_code)

    def line(self, finding):
        """The text of the line that a finding points at."""
        return (self.root / finding["path"]).read_text("utf-8").splitlines()[finding["line"] - 1].strip()


class Report(dict):
    def __init__(self, fields, exit_code):
        super().__init__(fields)
        self.exit_code = exit_code

    @property
    def verdicts(self):
        return [agent["verdict"] for agent in self["agents"]]

    @property
    def raised(self):
        """The rule and severity of each finding above a note."""
        return [(found["rule"], found["severity"]) for found in self["findings"] if found["severity"] != "note"]

    def finding(self, rule):
        (only,) = (found for found in self["findings"] if found["rule"] == rule)
        return only

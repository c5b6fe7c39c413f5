"""The findings on scheduling policies."""

import re

import pytest

import twin
from twin.report.findings.allocation import policy_findings
from twin.report.findings.backtest import gain_findings, trust_findings


def allocation_findings(runs):
    return [*trust_findings(runs), *gain_findings(runs), *policy_findings(runs)]


@pytest.mark.parametrize(("last_start_s", "claimed"), [(530, True), (5000, False)])
def test_no_gain_is_claimed_within_the_gap_to_the_record(compare_trace, last_start_s, claimed):
    lines = allocation_findings(compare_trace(last_start_s))
    assert lines[0].startswith("The recorded mean wait is")
    assert any("more than the gap" in line for line in lines) == claimed
    assert any("No gain over backfill is claimed" in line for line in lines) != claimed
    assert any(line.startswith("From backfill") for line in lines) == claimed


def test_the_two_sources_of_the_gain_add_up_to_it(compare_policies):
    runs = compare_policies(twin.load("alloc-large-mixed"))
    lines = allocation_findings(runs)
    points = [float(re.search(r"utilization by (\S+)", line)[1]) for line in lines]
    utilization = {label: run.summary["utilization"] for label, run in runs}
    gain = utilization["constraint_aware"] - utilization["fifo"]
    assert sum(points) == pytest.approx(100 * gain, abs=0.1)

"""What sacctmgr's reservations and events become."""

import pytest

from twin.core.time import MINUTE

CONF = "NodeName=n[1-4] CPUs=10 Gres=gpu:8\n"
DAY = "2026-03-29T"  # Europe's clocks go from 02:00 to 03:00
JOBS = (
    "JobID|Reservation|Submit|Start|End|ElapsedRaw|AllocTRES\n"
    f"1|course|{DAY}01:00:00|{DAY}01:00:00|{DAY}01:30:00|1800|gres/gpu=1\n"
)


def windows(written):
    """Each item's start and length in minutes, its nodes, and whether it drains."""
    return [
        (item.at_ns / MINUTE, item.lasts_ns and item.lasts_ns / MINUTE, item.nodes, item.drain)
        for item in written.scenario.maintenance
    ]


def test_events_and_reservations_are_on_the_clock_of_the_jobs(init_from, site):
    written = init_from(site)
    assert windows(written) == [
        (0, 30, (1,), True),
        (60, None, (5,), True),
        (120, 120, (2, 3), False),
    ]
    assert "course" in written.not_modelled


def test_a_clock_change_moves_them_as_it_moves_the_jobs(init_from):
    jobs = JOBS + f"2||{DAY}01:00:00|{DAY}01:00:00|{DAY}03:30:00|5400|gres/gpu=1\n"
    events = f"NodeName|TimeStart|TimeEnd|State\nn2|{DAY}01:50:00|{DAY}04:10:00|DOWN\n"
    assert windows(init_from(CONF, jobs, events)) == [(50, 80, (1,), True)]


@pytest.mark.parametrize(("cpus", "nodes"), [(40, None), (20, (2, 3))])
def test_a_reservation_without_nodes_gets_them_by_its_cpus(init_from, cpus, nodes):
    text = f"Name|TRES|TimeStart|TimeEnd\nm|cpu={cpus}|{DAY}01:10:00|{DAY}01:20:00\n"
    written = init_from(CONF, JOBS, text)
    assert windows(written) == [(10, 10, nodes, False)]
    assert ("Add NodeName" in written.guessed) == bool(nodes)


def test_a_reservation_that_jobs_used_keeps_no_job_out(init_from):
    rows = [f"{name}|n1|{DAY}01:10:00|{DAY}01:20:00|SPEC_NODES\n" for name in ("course", "idle")]
    written = init_from(CONF, JOBS, "Name|NodeName|TimeStart|TimeEnd|Flags\n" + "".join(rows))
    assert windows(written) == [(10, 10, (0,), False)]
    assert "course" in written.not_modelled


def test_a_node_that_is_powered_down_can_start_jobs(init_from):
    events = f"NodeName|TimeStart|TimeEnd|State\nn2|{DAY}01:10:00|Unknown|IDLE+POWERED_DOWN\n"
    written = init_from(CONF, JOBS, events)
    assert windows(written) == []
    assert "POWERED_DOWN" in written.not_modelled


def test_nodes_that_the_configuration_takes_down_stay_down(init_from):
    written = init_from(CONF + 'DownNodes=n[2-3] State=DRAIN Reason="bad fans"\n', JOBS)
    assert windows(written) == [(0, None, (1, 2), True)]

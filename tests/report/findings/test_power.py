"""The findings on the meter, the grid, stability, and the costs of mitigations."""

from examples import FLEET, ONE_JOB

from twin.report.findings.power import meter_findings, mitigation_costs
from twin.report.findings.stability import stability_findings


def test_the_pue_and_each_limit_of_the_grid_are_reported(metered):
    text = " ".join(meter_findings(metered))
    assert "PUE was 1.26" in text
    assert "limit of 500 W on swing was broken for" in text
    assert "limit of 2 kW on rise was met" in text
    assert "largest job breaks it, at 6" in text
    assert "largest job meets it" in text


def test_a_limit_with_a_window_longer_than_the_run_is_not_judged(simulate):
    run = simulate(ONE_JOB, {"duration": "20 s", "power.grid.band": {}})
    assert "on oscillation was not judged" in " ".join(meter_findings(run))


def test_the_floors_cost_is_a_share_of_the_energy(metered):
    (cost,) = mitigation_costs(metered)
    assert f"adds {20 * 1000 / (20 * 12800):.2%} to the energy" in cost


def test_scattering_is_reported_with_what_it_prevents_and_what_it_costs(simulate):
    overrides = {
        "power.scatter": {"method": "slots", "stretch": 1.25},
        "power.control.delay": "1.5 s",
        "duration": "110 s",
        "warmup": "10 s",
    }
    run = simulate(FLEET, overrides)
    prediction, belief, stress_test = stability_findings(run)
    assert "Believe the run: the theory leaves out phase scattering" in belief
    assert "36 iterating jobs behind the site's cap would lock in phase, without" in prediction
    assert stress_test.startswith("In a stress test")
    assert "the jobs drift apart again" in stress_test
    assert "under scattering cost the jobs 18." in next(mitigation_costs(run))

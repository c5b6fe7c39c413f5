"""The bill and the carbon against closed forms, and their division among the jobs."""

import pytest
from pytest import approx

import twin

# 1 MW when busy: 700 kW of GPUs and 300 kW of nodes. It draws 400 kW when idle.
SITE = """
start_date: 2027-03-01
duration: 24 h
cluster:
  gpu: {base: h100-sxm, compute_power: 700 W, communication_power: 200 W, idle_power: 100 W}
  nodes: 125
  node_power: 2.4 kW
jobs: [{name: a, gpus: 1000, duration: 100 d}]
tariff: {energy: 0.08, demand: 15, carbon: 400 g/kWh}
"""
DAY_AND_NIGHT = [0.05] * 8 + [0.2] * 12 + [0.05] * 4


def test_a_flat_tariff_on_a_steady_load(simulate):
    summary = simulate(SITE, {"cluster.price": 2}).summary
    total = 0.08 * 24_000 + 15 * 1000 / 31
    assert summary["bill"]["energy"] == approx(0.08 * 24_000)
    assert summary["bill"]["total"] == summary["bill"]["jobs"] == approx(total)
    assert summary["carbon_kg"] == approx(0.4 * 24_000)
    assert summary["carbon_kg_per_useful_gpu_hour"] == approx(0.4)
    assert summary["cost"]["per_useful_gpu_hour"] == 2
    assert summary["cost"]["all_in_per_useful_gpu_hour"] == approx(2 + total / 24_000)


def test_each_job_pays_the_prices_of_its_own_hours_and_idle_power_the_rest(simulate):
    jobs = [
        {"name": "night", "gpus": 500, "duration": "4 h"},
        {"name": "morning", "gpus": 250, "submit": "7 h", "duration": "3 h"},
    ]
    tariff = {"energy": DAY_AND_NIGHT, "carbon": "500 kg/MWh"}
    result = simulate(SITE, {"jobs": jobs, "tariff": tariff})
    night, morning = 4 * 0.05, 0.05 + 2 * 0.2  # for a kW; a busy GPU and its share of a node is one
    idle = 0.4 * (1000 * sum(DAY_AND_NIGHT) - 500 * night - 250 * morning)
    assert result.jobs.bill.tolist() == approx([500 * night, 250 * morning])
    assert result.jobs.carbon_kg.tolist() == approx([0.5 * 2000, 0.5 * 750])
    assert result.summary["bill"]["idle"] == approx(idle)
    assert result.summary["bill"]["total"] == approx(500 * night + 250 * morning + idle)


def test_jobs_and_services_pay_for_their_cooling_and_not_for_the_floor(simulate):
    overrides = {
        "jobs.a.gpus": 200,
        "services": [{"name": "chat", "demand": {"every": "1 h", "gpus": [80]}}],
        "power": {"cooling": {"cop": 4}, "floor": {"level": "800 kW"}},
        "tariff": {"energy": 0.1},
        "warmup": "14 h",
    }
    bill = simulate(SITE, overrides).summary["bill"]
    per_kw = 0.1 * 10 * 1.25
    assert (bill["jobs"], bill["services"]) == approx((200 * per_kw, 80 * per_kw))
    assert bill["idle"] == approx((800 - 280) * per_kw)


def test_the_jobs_of_a_full_site_pay_the_whole_bill_through_failures_and_a_cap(simulate):
    overrides = {
        "duration": "9 h",
        "jobs": [
            {"name": "a", "count": 5, "gpus": 200, "compute": "90 s", "communication": "30 s"}
        ],
        "power": {"cap": "800 kW", "control": {"poll": "1 min", "integral_gain": 0.002}},
        "failures": {"outages": [{"node": 3, "at": "2 h", "lasts": "0 s"}], "restart": "5 min"},
        "tariff.energy": DAY_AND_NIGHT,
    }
    result = simulate(SITE, overrides)
    assert result.summary["jobs"]["interruptions"] == 1
    assert result.jobs.bill.sum() == approx(result.summary["bill"]["total"])
    assert result.jobs.carbon_kg.sum() == approx(result.summary["carbon_kg"])


def test_a_fast_forwarded_run_is_billed_at_its_mean_power_in_each_hour(simulate):
    job = {"name": "a", "gpus": 1000, "compute": "3 s", "communication": "1 s"}
    overrides = {"jobs": [job], "duration": "10 d", "tariff.energy": DAY_AND_NIGHT}
    result = simulate(SITE, overrides, step_all_up_to=1000, sampling_budget=2000)
    mean_kw = 300 + 0.75 * 700 + 0.25 * 200
    bill = result.summary["bill"]
    assert result.summary["power"]["stepped_s"] < 86_400
    assert bill["energy"] == approx(mean_kw * 10 * sum(DAY_AND_NIGHT), rel=1e-4)
    assert bill["demand"] == approx(15 * mean_kw * 10 / 31, rel=2e-3)
    assert result.jobs.bill.sum() == approx(bill["total"])


def test_each_month_has_its_own_peak_and_share(simulate):
    overrides = {
        "start_date": "2027-02-28",
        "duration": "3 d",
        "timezone": "europe/berlin",
        "jobs.a": {"name": "a", "gpus": 1000, "submit": "1450 min", "duration": "12 min"},
    }
    bill = simulate(SITE, overrides).summary["bill"]
    # The job has 5 minutes in one quarter of an hour, and 7 in the next. March loses an hour.
    march_kw = 400 + 600 * 7 / 15
    assert [month["peak_w"] for month in bill["months"]] == approx([400e3, 1000 * march_kw])
    assert bill["demand"] == approx(15 * (400 / 28 + march_kw * 48 / 743))


def test_the_last_second_of_a_run_does_not_set_the_demand_charge(simulate):
    overrides = {"duration": "3601 s", "jobs.a.submit": "1 h"}
    [month] = simulate(SITE, overrides).summary["bill"]["months"]
    assert month["peak_w"] == approx(400e3, rel=0.003)


@pytest.mark.parametrize(("day", "hours", "cost"), [("03-28", 23, 274), ("10-31", 25, 278)])
def test_hourly_prices_follow_a_change_of_the_clocks(simulate, day, hours, cost):
    overrides = {
        "start_date": f"2027-{day}",
        "duration": f"{hours} h",
        "timezone": "Europe/Berlin",
        "tariff": {"energy": {"prices": list(range(24)), "per": "MWh"}},
    }
    assert simulate(SITE, overrides).summary["bill"]["total"] == approx(cost)


PRICES = "time,price\n2027-03-01 00:00,-10\n2027-03-01 01:00,30\n2027-03-01 02:00,\n" + (
    "2027-03-01 03:00,50\n"
)
FROM_FILE = {"tariff": {"energy": {"file": "prices.csv", "per": "MWh"}}, "timezone": "Asia/Kolkata"}


def test_a_price_holds_through_a_gap_with_a_warning(simulate, write):
    write("prices.csv", PRICES)
    summary = simulate(SITE, FROM_FILE | {"duration": "4 h"}).summary
    assert summary["bill"]["total"] == approx(-10 + 30 + 30 + 50)
    assert (
        "no value for 60 min of the run, in 1 gap from 2027-03-01 02:00" in summary["warnings"][0]
    )


@pytest.mark.parametrize("end", [{"duration": "5 h"}, {"duration": None, "jobs.a.duration": "5 h"}])
def test_a_file_that_ends_early_is_refused_with_the_missing_span(simulate, write, end):
    write("prices.csv", PRICES)
    with pytest.raises(twin.InputError, match=r"prices.csv.*04:00 IST to 2027-03-01 05:00 IST"):
        simulate(SITE, FROM_FILE | end)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tariff.energy": [1, 2]}, "has 2 prices"),
        ({"tariff.energy": "prices.csv"}, "file: prices.csv"),
        ({"tariff.carbon": 400}, "no unit"),
        ({"timezone": "Berlin"}, "Europe/Berlin"),
        (FROM_FILE | {"start_date": None}, "no start_date"),
    ],
)
def test_a_mistaken_tariff_is_refused(simulate, write, overrides, message):
    write("prices.csv", PRICES)
    with pytest.raises(twin.InputError, match=message):
        simulate(SITE, overrides)


def test_the_report_shows_the_bill_and_the_stored_scenario_gives_it_again(simulate, tmp_path):
    result = simulate(SITE, {"goal": "cost", "tariff.energy": [0.06] * 12 + [0.1] * 12})
    folder = result.save(tmp_path / "out")
    page = (folder / "report.html").read_text(encoding="utf-8")
    first_screen = page[page.index("<header>") : page.index("</header>")]
    assert "2,404" in first_screen
    assert "9.6 t of CO2" in first_screen
    assert "cluster.price" in first_screen
    assert "a steady load would have paid 0.0800" in page
    assert twin.run(twin.load(folder)).summary["bill"] == result.summary["bill"]

"""Sized and priced cures for swing, against the closed forms of one job's square wave."""

import pytest
from examples import GPU
from pytest import approx

import twin
from twin.cli import terminal
from twin.scenario.site import Site
from twin.study.advice.cures import Cures

# The site draws 48 kW for 3 s, and then 16 kW for 1 s. When the job fails, it drops to 4 kW.
SITE = f"""
duration: 280 s
warmup: 120 s
goal: swing
cluster: {{gpu: {GPU}, nodes: 10, node_power: 0 W, price: 2}}
tariff: {{energy: 0.1, demand: 10}}
power: {{grid: {{swing: {{limit: 20 kW, window: 5 s}}}}}}
jobs: [{{name: a, gpus: 80, compute: 3 s, communication: 1 s, phase: aligned}}]
"""
OFFER = {"power.battery": {"energy": "1 kWh", "power": "10 kW", "yearly_price": 100}}
HOURS = 8760


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    path = tmp_path_factory.mktemp("cures") / "site.yaml"
    path.write_text(SITE)
    return twin.load(path)


@pytest.fixture(scope="module")
def advice(site):
    return twin.advise(site)


def cure(summary, name):
    return next(remedy for remedy in summary["remedies"] if remedy["parts"] == [name])


def test_the_least_floor_is_the_peak_less_the_limit_and_costs_what_it_burns(advice):
    floor = cure(advice.summary, "floor")
    level_kw = float(floor["settings"]["power.floor.level"].removesuffix(" kW"))
    assert 28 <= level_kw < 28.5
    burn_kw = (level_kw - 16) / 4
    assert floor["yearly_cost"]["gpu_time"] == 0
    assert floor["yearly_cost"]["total"] == approx(burn_kw * (0.1 * HOURS + 12 * 10))


def test_a_gpu_limit_costs_the_time_that_the_same_work_takes_more(advice):
    limit = cure(advice.summary, "GPU limit")
    limit_w = float(limit["settings"]["power.gpu_limit"].removesuffix(" W"))
    iteration_s = 3 / ((limit_w - 200) / 400) ** 0.5 + 1
    assert 0.97 < limit["grid_use"]["swing"] <= 1
    cost = 80 * 2 * HOURS * (iteration_s / 4 - 1)
    assert limit["yearly_cost"]["gpu_time"] == approx(cost, rel=0.03)


def test_a_battery_without_a_price_is_sized_and_named_but_not_ranked_as_free(advice, capsys):
    battery = cure(advice.summary, "battery")
    assert battery["meets"]
    assert battery["yearly_cost"]["total"] is None
    assert advice.summary["remedies"][0]["parts"] == ["floor"]
    terminal.study(advice, False, "")
    printed = capsys.readouterr().out
    assert "Missing prices: power.battery.yearly_price" in printed
    assert "is cheaper if that costs under" in printed


@pytest.mark.parametrize("key", ["power", "energy"])
def test_a_slightly_smaller_battery_is_not_enough(site, advice, key):
    keys = cure(advice.summary, "battery")["settings"]["power.battery"]
    size, unit = keys[key].split()
    smaller = site.replace({"power.battery": keys | {key: f"{0.9 * float(size)} {unit}"}})
    swing = twin.run(smaller).summary["facility"]["grid"]["swing"]
    assert max(swing["worst_w"], swing.get("failure_w", 0)) > 20_000


def test_a_sizing_scales_an_offered_battery_and_answers_with_the_cheapest_cure(site, tmp_path):
    offered = site.replace(OFFER)
    sizing = twin.size(offered, "most", "cluster.nodes", (10, 12), "power.peak_w <= 48.5 kW")
    best, *others = sizing.summary["cures"]["remedies"]
    battery = offered.replace(best["settings"]).power.battery
    assert sizing.summary["value"] == 11
    assert best["yearly_cost"]["battery"] == approx(100 * battery.power_w / 10_000, rel=1e-3)
    costs = [each["yearly_cost"]["total"] for each in (best, *others) if each["meets"]]
    assert costs == sorted(costs)
    assert all(each["settings"]["power.battery"] is None for each in others)
    page = (sizing.save(tmp_path) / "report.html").read_text(encoding="utf-8")
    first_screen = page[page.index("<header>") : page.index("</header>")]
    assert "88 GPUs" in first_screen
    assert "use a battery" in first_screen
    assert "Yearly cost (logarithmic)" in first_screen


@pytest.fixture(scope="module")
def brief_job(site):
    """One job without iterations, which raises the power by 44 kW and leaves the site idle."""
    job = {"name": "a", "gpus": 80, "duration": "20 s", "submit": "5 s"}
    grid = {"ramp_up": {"limit": "40 kW", "window": "1 s"}}
    return site.replace({"jobs": [job], "duration": "1 min", "warmup": None, "power.grid": grid})


def test_gpu_time_counts_as_lost_even_if_it_would_have_been_idle(brief_job):
    limit = cure(twin.advise(brief_job).summary, "GPU limit")
    limit_w = float(limit["settings"]["power.gpu_limit"].removesuffix(" W"))
    longer_s = 20 / ((limit_w - 200) / 400) ** 0.5 - 20
    assert 547 <= limit_w <= 550
    assert limit["yearly_cost"]["gpu_time"] == approx(80 * 2 * HOURS * longer_s / 60, rel=1e-4)


def test_a_cure_must_keep_the_meter_under_a_cap_that_it_was_under(brief_job):
    """A floor warms the cooling before the job starts, so the meter then peaks higher."""
    power = {"power.cap": "52 kW", "power.cap_at": "meter", "power.cooling": {"cop": 4}}
    tight = brief_job.replace(power | {"power.grid.ramp_up.limit": "20 kW"})
    floor = cure(twin.advise(tight).summary, "floor")
    assert floor["grid_use"]["ramp_up"] <= 1
    assert floor["fault"] == "passes power.cap"


def test_ramp_limits_leave_room_for_the_rise_that_they_cannot_slow(site):
    """The job at once draws 12 kW more, to communicate. A ramp may add only 4 kW to that."""
    power = site.replace({"power.grid": {"ramp_up": {"limit": "16 kW", "window": "2 s"}}}).power
    search = Cures(power, Site.of(site.cluster), None, 7).searches(["ramp_up"])["ramp limits"]
    remedy = next(search)
    with pytest.raises(StopIteration) as end:
        while True:
            rate_w = site.replace(remedy.settings).power.floor.ramp_up_w
            remedy = search.send(12_000 + 2 * rate_w <= 16_000)
    assert end.value.value == approx(2000, rel=0.05)


def test_with_no_price_at_all_nothing_is_called_cheapest(brief_job, capsys):
    advice = twin.advise(brief_job.replace({"tariff": None, "cluster.price": None}))
    enough = [each for each in advice.summary["remedies"] if each["meets"]]
    assert {each["yearly_cost"]["total"] for each in enough} == {None}
    terminal.study(advice, False, "")
    printed = capsys.readouterr().out
    assert "cheapest" not in printed.partition("\n")[2]
    assert all(key in printed for key in ("cluster.price", "tariff.energy", "tariff.demand"))


@pytest.mark.parametrize(("price", "pays"), [(2, False), (0.001, True)])
def test_the_goal_cost_limits_the_gpus_only_if_power_is_dearer_than_their_time(site, price, pays):
    def per_useful_hour(limit_w):
        compute_s = 3 / ((limit_w - 200) / 400) ** 0.5
        kwh = (compute_s * limit_w + 200) / 1000
        return (price * (compute_s + 1) + 0.1 * kwh) / 3

    settings = {"cluster.price": price, "tariff.demand": None, "power": None, "duration": "20 min"}
    summary = twin.advise(site.replace(settings), "cost").summary
    assert summary["value"] == approx(per_useful_hour(600))
    limits = [each for each in summary["remedies"] if each["parts"] == ["GPU limit"]]
    for remedy in limits:
        limit_w = float(remedy["settings"]["power.gpu_limit"].removesuffix(" W"))
        assert remedy["value"] == approx(per_useful_hour(limit_w), rel=0.005)
    assert any(remedy["worthwhile"] for remedy in limits) == pays


def test_the_goal_cost_needs_a_price(site):
    with pytest.raises(twin.InputError, match=r"cluster\.price.*tariff\.energy"):
        twin.advise(site.replace({"tariff": None, "cluster.price": None}), "cost")

"""The timeline and the table of jobs, used in a browser as a reader uses them."""

import re

import pandas as pd
import pytest
from examples import GPU
from pytest import approx

import twin

# The job `big` blocks `small` under fifo, and `late` never starts. The cap falls at 100 s.
SCENARIO = f"""\
duration: 200 s
warmup: 10 s
cluster: {{gpu: {GPU}, nodes: 3, gpus_per_node: 4, node_power: 500 W}}
power: {{cap: 9 kW, control: {{delay: 2 s}}}}
events: [{{at: 100 s, set: {{power.cap: 5 kW}}}}]
jobs:
  - {{name: first, gpus: 8, iterations: 10, compute: 3 s, communication: 1 s}}
  - {{name: big, gpus: 12, submit: 1 s, compute: 3 s, communication: 1 s}}
  - {{name: small, gpus: 4, submit: 2 s, duration: 20 s}}
  - {{name: late, gpus: 4, submit: 199 s, duration: 20 s}}
"""
VIEWS = {
    "light": {},
    "dark": {"color_scheme": "dark"},
    "phone": {"width": 390, "has_touch": True},
}
CUT_OFF = """() => {
  const outside = (inner, outer) => inner.left < outer.left - 2 || inner.right > outer.right + 2;
  const box = element => element.getBoundingClientRect();
  const pictures = [...document.querySelectorAll("svg, .plot")];
  const texts = [...document.querySelectorAll("svg text")];
  return [
    ...pictures.filter(each => outside(box(each), {left: 0, right: innerWidth})),
    ...texts.filter(each => outside(box(each), box(each.closest("svg")))),
  ].map(each => each.textContent.slice(0, 40));
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("explorer")
    (root / "s.yaml").write_text(SCENARIO)
    policies = {"scheduler.policy": ["fifo", "backfill"]}
    return twin.compare(twin.load(root / "s.yaml"), policies).save(root / "out")


def kilowatts(text, name):
    return float(re.search(rf"{name} ([\d.]+) kW", text)[1])


def shown_moment_s(page):
    return float(page.get_attribute("#moment", "aria-valuetext").removesuffix(" s"))


def shown_span_s(page):
    """Measure the time in view with the keyboard, from one end of the slider to the other."""
    page.press("#moment", "Home")
    start_s = shown_moment_s(page)
    page.press("#moment", "End")
    return shown_moment_s(page) - start_s


def is_firefox(page):
    return page.context.browser.browser_type.name == "firefox"


def job_names(page):
    return page.locator("#jobs td:first-child").all_text_contents()


@pytest.mark.parametrize("view", VIEWS)
def test_a_reader_finds_a_breach_a_value_a_variant_and_a_job(open_report, folder, view):
    page = open_report(folder, **VIEWS[view])
    assert page.evaluate(CUT_OFF) == []
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (background == "rgb(255, 255, 255)") == (view != "dark")

    page.locator(".variant").first.select_option("fifo")
    power = pd.read_csv(folder / "1-fifo-seed-0/power.csv")
    worst_w = (power.max_w - power.cap_w).max()
    breach = page.locator("#go-to optgroup[label='Largest breaches'] option").first
    assert kilowatts(breach.text_content(), "is") == approx(worst_w / 1000, abs=0.005)
    page.select_option("#go-to", breach.get_attribute("value"))
    text = page.inner_text("#power-panel")
    assert kilowatts(text, "highest") - kilowatts(text, "cap") == approx(worst_w / 1000, abs=1e-3)
    assert shown_span_s(page) < 100

    page.click("#whole-run")
    plot = page.locator("#power-panel .plot")
    position = {"x": plot.bounding_box()["width"] * 0.7, "y": 50}
    if view == "phone" and not is_firefox(page):  # Playwright cannot tap in an installed Firefox
        plot.tap(position=position)
    else:
        plot.hover(position=position)
    time_s = shown_moment_s(page)
    assert 120 < time_s < 145
    text = page.inner_text("#power-panel")
    read_w = [1000 * kilowatts(text, name) for name in ("lowest", "mean", "highest")]
    near = power[(power.time_s - time_s).abs() < 0.8]  # the moment is shown in whole seconds
    rows_w = near[["min_w", "mean_w", "max_w"]].to_numpy().tolist()
    assert any(row_w == approx(read_w, abs=0.1) for row_w in rows_w)

    page.fill("#job-search", "SMA")
    assert job_names(page) == ["small"]
    page.get_by_role("button", name="small").press("Enter")
    assert "had not started" in page.inner_text("#job")
    page.locator(".variant").last.select_option("backfill")
    assert "started at once, and ran for 20 s" in page.inner_text("#job")
    assert "training 0.0133 (100.0%)" in page.inner_text("#job")  # 4 GPUs, from 10 s to 22 s
    assert page.locator("#jobs tr[aria-current]").count() == 1


def test_the_mouse_zooms_and_chooses_a_job_whose_wait_is_explained(open_report, folder):
    page = open_report(folder)
    page.locator(".variant").first.select_option("fifo")
    plot = page.locator("#job-bars-panel .plot")
    plot.click(position={"x": 400, "y": 50})  # the second of four rows
    account = page.inner_text("#job")
    assert "big: 12 GPUs" in account
    assert "waited 39 s" in account
    assert "It was behind job" in account
    assert "too few free GPUs 39 s (100.0%)" in account

    box = plot.bounding_box()
    page.mouse.move(box["x"] + 400, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 600, box["y"] + 60, steps=4)
    page.mouse.up()
    assert shown_span_s(page) == approx(200 * 200 / box["width"], rel=0.1)
    page.select_option("#go-to", index=1)
    assert "at this instant" in page.inner_text("#power-panel")


def test_the_table_reads_without_scripts_and_puts_unstarted_jobs_first(open_report, folder):
    plain = open_report(folder, java_script_enabled=False)
    if is_firefox(plain):
        pytest.skip("Playwright cannot turn scripts off in an installed Firefox")
    page = open_report(folder)
    cells = plain.locator("#jobs td").all_text_contents()
    assert cells == page.locator("#jobs td").all_text_contents()
    assert plain.locator("button:visible, select:visible").count() == 0
    assert plain.locator("[aria-label^='Power peaks at'] svg").is_visible()

    page.locator(".variant").first.select_option("fifo")
    assert job_names(page) == ["small", "late", "big", "first"]
    assert "over 1 s" in page.locator("#jobs tbody tr").nth(1).inner_text()
    page.get_by_role("button", name="Waited").click()
    assert job_names(page) == ["first", "big", "late", "small"]

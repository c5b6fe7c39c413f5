"""Every number that a user gives has a range. Past it comes a message, and at its ends no crash.

A new number needs an upper limit, and a place in one of the scenarios beside this file.
TWIN_MUTATIONS=5000 runs every number at both its ends.
"""

import json
import os
import random
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest

import twin
from twin.engine.settings import Settings
from twin.importers.benchmarks.training_runs import Setup
from twin.scenario.json_schema import RANGE, section_schema
from twin.scenario.plan_problem import Problem, bundled_problems
from twin.scenario.scenario import Scenario, resolved_yaml
from twin.scenario.yaml_text import parse_yaml
from twin.study import run
from twin.study.estimate import estimate
from twin.study.plan import plan

SCENARIOS = sorted((Path(__file__).parent / "scenarios").glob("*.yaml"))
LIMITS_PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
MUTATIONS = int(os.environ.get("TWIN_MUTATIONS", 20))
QUICK = Settings(stress_test_iterations=50, events_per_batch=2000)
MOST_BATCHES = 5
# At their upper limits these describe a huge site, which takes long even to set up.
SIZES = {"nodes", "count", "load", "prefetch", "gpus_per_node", "nics_per_node"}


class Number(NamedTuple):
    """One number of a schema. `*` in its keys stands for any index or name."""

    keys: tuple[str, ...]
    field: tuple[str, str]  # its key and description, which are the same wherever it is used
    schema: dict

    def ends(self):
        """The lowest and the highest value that it may have."""
        least, most = self.schema[RANGE].split(" to ")
        if "anyOf" in self.schema:
            return quantity_ends(least, most)
        schema = self.schema
        highest = schema.get("maximum")
        if highest is None:
            highest = schema["exclusiveMaximum"] * (1 - 1e-9)
        lowest = schema.get("minimum", 1e-30)
        if "integer" in schema["type"]:
            return [int(lowest), int(highest)]
        return [lowest, highest]

    def beyond(self):
        """A value below its range, and one above."""
        least, most = self.ends()
        if isinstance(most, str):
            amount, unit = most.split()
            return [f"-1 {unit}", f"{2 * float(amount)} {unit}"]
        return [min(2 * least, 0) - 1, 2 * most + 1]


def quantity_ends(least, most):
    if most == "100 years":
        return [least, "36500 d"]
    unit = most.split()[-1]
    return [f"1e-30 {unit}", f"9e29 {unit}"]


def numbers(schema, keys=(), field=None):
    """Yield each number and quantity of a JSON Schema, whether or not it has a range."""
    if RANGE in schema or schema.get("title") in ("a number", "a whole number"):
        is_optional_number = "type" not in schema and RANGE not in schema
        if not is_optional_number:
            yield Number(keys, field, schema)
            return
    for key, inner in schema.get("properties", {}).items():
        yield from numbers(inner, (*keys, key), (key, inner.get("description")))
    item = schema.get("items") or schema.get("additionalProperties")
    if item:
        yield from numbers(item, (*keys, "*"), field)
    for choice in schema.get("anyOf", ()):
        yield from numbers(choice, keys, field)


def places(data, pattern, keys=()):
    """Yield the keys in the data that match those of a `Number`."""
    if not pattern:
        yield keys
        return
    children = {}
    if isinstance(data, dict):
        children = data
    elif isinstance(data, list):
        children = dict(enumerate(data))
    for key, child in children.items():
        if pattern[0] in ("*", key):
            yield from places(child, pattern[1:], (*keys, key))


class Use(NamedTuple):
    """A number at one place in one scenario."""

    scenario: Scenario
    key: str
    number: Number


@pytest.fixture(scope="module")
def uses(tmp_path_factory):
    """Each number in the sections that a scenario's own file has, defaults included."""
    found = []
    all_numbers = list(numbers(section_schema(Scenario)))
    for path in SCENARIOS:
        sections = parse_yaml(path.read_text(), "")
        resolved = tmp_path_factory.mktemp("resolved") / path.name
        resolved.write_text(resolved_yaml(twin.load(path)))
        scenario = twin.load(resolved)
        data = parse_yaml(resolved.read_text(), "")
        for number in all_numbers:
            if number.keys[0] not in sections:
                continue
            for keys in places(data, number.keys):
                found.append(Use(scenario, ".".join(f'"{key}"' for key in keys), number))
    return found


@pytest.mark.parametrize("section", [Scenario, Problem, Setup])
def test_every_number_has_a_range(section):
    found = list(numbers(section_schema(section)))
    assert len(found) > 10
    assert [number.keys for number in found if RANGE not in number.schema] == []


@pytest.mark.parametrize("section", [Problem, Setup])
def test_the_manual_has_each_range_that_the_scenario_reference_lacks(section):
    in_scenarios = {number.field for number in numbers(section_schema(Scenario))}
    rows = LIMITS_PAGE.read_text(encoding="utf-8").splitlines()
    for number in numbers(section_schema(section)):
        key, _ = number.field
        if number.field not in in_scenarios:
            assert any(f"`{key}" in row and number.schema[RANGE] in row for row in rows), key


def test_every_number_of_a_scenario_is_tried(uses):
    every_field = {number.field for number in numbers(section_schema(Scenario))}
    assert every_field - {use.number.field for use in uses} == set()


def test_a_number_beyond_its_range_is_refused_by_its_key(uses):
    for use in {use.number.field: use for use in uses}.values():
        key, _ = use.number.field
        for value in use.number.beyond():
            with pytest.raises(twin.InputError, match=key):
                use.scenario.replace({use.key: value})


class LongRunError(Exception):
    """Ends a run that is within the limits, and too long for a test."""


def summary_of(scenario):
    batches = count()

    def progress(share):
        if next(batches) > MOST_BATCHES:
            raise LongRunError

    return run.simulate(run.prepare(scenario), progress, QUICK).summary


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_number_at_an_end_of_its_range_gives_a_result_or_a_message(uses):
    cases = []
    for use in uses:
        least, most = use.number.ends()
        cases.append((use, least))
        if use.number.keys[-1] not in SIZES:
            cases.append((use, most))
    results = 0
    for use, value in random.Random(0).sample(cases, min(MUTATIONS, len(cases))):
        print(use.scenario.name, use.key, value)
        with suppress(twin.InputError, LongRunError):
            json.dumps(summary_of(use.scenario.replace({use.key: value})), allow_nan=False)
            results += 1
    assert results


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "overrides",
    [
        {"cluster.slow_nodes.0": 1e-12, "duration": "1 min"},
        {"events.0.set": {"fabric.efficiency": 1e-9}},
        {"jobs.a.data.cost_cv": 30},
        {
            "scheduler": {"step": "2 d", "horizon": "4 d"},
            "services": [
                {"name": "s", "swap_limit": 1, "demand": {"every": "1 h", "gpus": [1, 10**9]}}
            ],
        },
    ],
)
def test_values_that_strain_the_arithmetic_give_a_result(overrides):
    scenario = twin.load(SCENARIOS[0].with_name("fabric.yaml"), overrides)
    json.dumps(twin.run(scenario).summary, allow_nan=False)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_planning_problem_at_the_ends_of_its_ranges_gives_a_plan_or_a_message(write):
    text = bundled_problems()["mixed"].read_text()
    for number in numbers(section_schema(Problem)):
        *parents, key = next(places(json.loads(text), number.keys))
        for value in (*number.ends(), *number.beyond()):
            problem = json.loads(text)
            section = problem
            for parent in parents:
                section = section[parent]
            section[key] = value
            with suppress(twin.InputError):
                found = plan(write("problem.json", problem), effort="fast")
                json.dumps(found, allow_nan=False)
                assert value in number.ends()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_table_of_runs_at_the_ends_of_its_ranges_gives_times_or_a_message(write):
    row = {"gpu": "mi300x", "gpus": 16, "layers": 4, "hidden": 512}
    not_columns = ("context", "tokens")
    for number in numbers(section_schema(Setup)):
        column = number.keys[-1].replace("power_limit", "power_limit_w")
        if column in not_columns:
            continue
        for value in (*number.ends(), *number.beyond()):
            cells = row | {column: value}
            table = f"{','.join(cells)}\n{','.join(map(str, cells.values()))}\n"
            with suppress(twin.InputError):
                [found] = estimate(write("runs.csv", table))["runs"]
                json.dumps(found, allow_nan=False)
                assert value in number.ends()

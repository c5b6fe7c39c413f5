"""Before a run: the scenario's tariff on the run's clock, with its files read."""

from twin.core.errors import InputError
from twin.importers.tariffs.rate_file import read_rate_file
from twin.importers.tariffs.value_column import CARBON, PRICE, Subject
from twin.models.tariff import FlatRate, HourlyRate, ListedRate, Rate, Rates, SiteClock
from twin.scenario.scenario import Scenario, located
from twin.scenario.tariff import KWH_PER_UNIT, Carbon, EnergyPrice, RateFile

_GRAMS_PER_KG = 1000
# Earlier, some zones were not whole quarters of an hour from UTC. Later, dates could overflow.
_YEARS = range(1980, 9000)


def read_rates(scenario: Scenario, warnings: list[str]) -> Rates | None:
    """Read the tariff, if there is one. Refuse a file that is known not to cover the run."""
    tariff = scenario.tariff
    if not tariff:
        return None
    if scenario.start_date and scenario.start_date.year not in _YEARS:
        remedy = f"With a tariff, give a year from {_YEARS[0]} to {_YEARS[-1]}."
        error = InputError(f"is in the year {scenario.start_date.year}.", remedy)
        raise located(scenario, ("start_date",), error)
    reader = _RateReader(scenario, warnings)
    return Rates(
        clock=reader.clock,
        energy=reader.energy(tariff.energy) if tariff.energy else None,
        carbon=reader.carbon(tariff.carbon) if tariff.carbon else None,
        demand_per_kw=tariff.demand,
        assumptions=reader.assumptions,
    )


class _RateReader:
    def __init__(self, scenario: Scenario, warnings: list[str]) -> None:
        self._scenario = scenario
        self._warnings = warnings
        self.clock = SiteClock(scenario.start_date, scenario.timezone or "UTC")
        self.assumptions: list[str] = []

    def energy(self, spec: EnergyPrice) -> Rate:
        if spec.prices is None:
            return self._listed(spec, PRICE, spec.per)
        per_kwh = [price / KWH_PER_UNIT[spec.per or "kWh"] for price in spec.prices]
        if len(per_kwh) == 1:
            return FlatRate(per_kwh[0])
        return HourlyRate(per_kwh, self.clock)

    def carbon(self, spec: Carbon) -> Rate:
        if spec.intensity_g_per_kwh is None:
            return self._listed(spec, CARBON, None)
        return FlatRate(spec.intensity_g_per_kwh / _GRAMS_PER_KG)

    def _listed(self, spec: RateFile, subject: Subject, per: str | None) -> ListedRate:
        scenario = self._scenario
        assert spec.file
        if not scenario.start_date:
            cause = "holds dated values, but the scenario has no start_date."
            error = InputError(
                cause, "Add the day on which the run starts, like start_date: 2027-03-01."
            )
            raise located(scenario, ("tariff", subject.key, "file"), error)
        series = read_rate_file(spec, subject, per, self.clock.zone, scenario.start_date)
        self._warnings += series.warnings
        self.assumptions += series.assumptions
        time_ns = self.clock.time_ns
        rate = ListedRate(
            times_ns=[time_ns(moment) for moment in series.edges],
            per_kwh=series.per_kwh,
            gaps_ns=[(time_ns(start), time_ns(end)) for start, end in series.gaps],
            file=spec.file,
            clock=self.clock,
        )
        if scenario.duration_ns:  # otherwise the run's end is known only afterwards
            rate.require_cover(scenario.warmup_ns, scenario.duration_ns)
        return rate

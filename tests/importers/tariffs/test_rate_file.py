"""Price and carbon files in their publishers' layouts, with values made up for the tests."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pytest import approx

from twin import InputError
from twin.importers.tariffs.rate_file import read_rate_file
from twin.importers.tariffs.value_column import CARBON, PRICE
from twin.scenario.tariff import RateFile

HOUR = timedelta(hours=1)
# Berlin's clocks go back at 01:00 UTC on this day, and those of the USA a week later.
AUTUMN = datetime(2027, 10, 30, 23, tzinfo=UTC)
SPRING = datetime(2027, 3, 27, 23, tzinfo=UTC)
MARCH = datetime(2027, 3, 1, tzinfo=UTC)

# Each has four hours at 80, -20.5, 30 and 40 per MWh, from the given time on.
PRICE_FILES = {
    "ENTSO-E, with an empty row for the lost hour": (
        SPRING,
        {},
        '"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|DE-LU"\n'
        '"28.03.2027 00:00 - 28.03.2027 01:00","80","EUR"\n'
        '"28.03.2027 01:00 - 28.03.2027 02:00","-20.5","EUR"\n'
        '"28.03.2027 02:00 - 28.03.2027 03:00","",""\n'
        '"28.03.2027 03:00 - 28.03.2027 04:00","30","EUR"\n'
        '"28.03.2027 04:00 - 28.03.2027 05:00","40","EUR"\n'
        '"28.03.2027 05:00 - 28.03.2027 06:00","n/e","EUR"\n',
    ),
    "ENTSO-E, with the names of zones": (
        AUTUMN,
        {},
        "MTU (CET/CEST),Area,Sequence,Day-ahead Price (EUR/MWh),Intraday Price (EUR/MWh)\n"
        "31/10/2027 01:00:00 - 31/10/2027 02:00:00 (CEST),BZN|FR,Without Sequence,80,\n"
        "31/10/2027 02:00:00 (CEST) - 31/10/2027 02:00:00 (CET),BZN|FR,Without Sequence,-20.5,\n"
        "31/10/2027 02:00:00 (CET) - 31/10/2027 03:00:00,BZN|FR,Without Sequence,30,\n"
        "31/10/2027 03:00:00 - 31/10/2027 04:00:00,BZN|FR,Without Sequence,40,\n",
    ),
    "SMARD, with an hour twice": (
        AUTUMN,
        {"timezone": "Europe/Berlin", "column": "Deutschland"},
        "Datum von;Datum bis;Deutschland/Luxemburg [€/MWh];Belgien [€/MWh]\n"
        "31.10.2027 01:00;31.10.2027 02:00;80,00;1,00\n"
        "31.10.2027 02:00;31.10.2027 02:00;-20,50;1,00\n"
        "31.10.2027 02:00;31.10.2027 03:00;30,00;-\n"
        "31.10.2027 03:00;31.10.2027 04:00;40,00;1,00\n",
    ),
    "a date beside a start and an end": (
        MARCH,
        {},
        "Datum;Anfang;Ende;Preis [€/MWh]\n01.03.2027;00:00;01:00;80\n01.03.2027;01:00;02:00;-20,5\n"
        "01.03.2027;02:00;03:00;30\n01.03.2027;03:00;04:00;40\n",
    ),
    "Energinet, the newest first": (
        MARCH,
        {"column": "SpotPriceEUR", "where": {"PriceArea": "dk1"}},
        "HourUTC;HourDK;PriceArea;SpotPriceDKK;SpotPriceEUR\n"
        + "".join(
            f"2027-03-01 0{hour}:00;2027-03-01 0{hour + 1}:00;{area};7,000000;{price}\n"
            for hour, own in ((3, "40,0"), (2, "30,0"), (1, "-20,5"), (0, "80,0"))
            for area, price in (("DK1", own), ("DK2", "1,0"))
        ),
    ),
    "local times, the newest first": (
        AUTUMN,
        {"timezone": "Europe/Berlin"},
        "time,price\n2027-10-31 03:00,40\n2027-10-31 02:00,30\n2027-10-31 02:00,-20.5\n"
        "2027-10-31 01:00,80\n",
    ),
    "ERCOT, by the hour's end": (
        datetime(2027, 11, 7, 5, tzinfo=UTC),
        {"timezone": "America/Chicago"},
        "DeliveryDate,HourEnding,SettlementPoint,SettlementPointPrice,DSTFlag\n"
        "11/07/2027,01:00,HB_WEST, 80,N\n11/07/2027,02:00,HB_WEST, -20.5,N\n"
        "11/07/2027,02:00,HB_WEST, 30,Y\n11/07/2027,03:00,HB_WEST, 40,N\n",
    ),
    "hours counted from one": (
        MARCH,
        {},
        "Date,Hour,Price\n2027-03-01,1,80\n2027-03-01,2,-20.5\n2027-03-01,3,30\n2027-03-01,4,40\n",
    ),
    "PJM": (
        MARCH + 11 * HOUR,
        {},
        "datetime_beginning_utc,datetime_beginning_ept,pnode_id,system_energy_price_da,"
        "total_lmp_da,congestion_price_da,marginal_loss_price_da\n"
        "3/1/2027 11:00:00 AM,3/1/2027 6:00:00 AM,1,7,80,7,7\n"
        "3/1/2027 12:00:00 PM,3/1/2027 7:00:00 AM,1,7,-20.5,7,7\n"
        "3/1/2027 1:00:00 PM,3/1/2027 8:00:00 AM,1,7,30,7,7\n"
        "3/1/2027 2:00:00 PM,3/1/2027 9:00:00 AM,1,7,40,7,7\n",
    ),
    "CAISO, in no order": (
        MARCH,
        {"where": {"LMP_TYPE": "LMP"}},
        "INTERVALSTARTTIME_GMT,INTERVALENDTIME_GMT,OPR_DT,OPR_HR,NODE,LMP_TYPE,POS,MW,GROUP\n"
        + "".join(
            f"2027-03-01T0{hour}:00:00-00:00,2027-03-01T0{hour + 1}:00:00-00:00,2027-02-28,"
            f"{17 + hour},N,{part},1,{price},1\n"
            for hour, own in ((2, 30), (0, 80), (3, 40), (1, -20.5))
            for part, price in (("MCC", 1), ("LMP", own))
        ),
    ),
    "NYISO": (
        MARCH + 5 * HOUR,
        {"timezone": "America/New_York"},
        '"Time Stamp","Name","PTID","LBMP ($/MWHr)","Marginal Cost Losses ($/MWHr)"\n'
        '"03/01/2027 00:00","WEST",61752,80,1\n"03/01/2027 01:00","WEST",61752,-20.5,1\n'
        '"03/01/2027 02:00","WEST",61752,30,1\n"03/01/2027 03:00","WEST",61752,40,1\n',
    ),
    "AEMO, by the interval's end in market time": (
        MARCH + 11 * HOUR,
        {},
        "REGION,SETTLEMENTDATE,TOTALDEMAND,RRP,PERIODTYPE\nSA1,2027/03/01 22:00:00,9,80,TRADE\n"
        "SA1,2027/03/01 23:00:00,9,-20.5,TRADE\nSA1,2027/03/01 24:00:00,9,30,TRADE\n"
        "SA1,2027/03/02 01:00:00,9,40,TRADE\n",
    ),
    "a row of units, and an offset in the header": (
        MARCH - HOUR,
        {},
        "Date (GMT+1),Load,Day Ahead Auction\n,MW,EUR/MWh\n2027-03-01 00:00,9,80\n"
        "2027-03-01 01:00,9,-20.5\n2027-03-01 02:00,9,30\n2027-03-01 03:00,9,40\n",
    ),
    "Unix times and signs of currency": (
        MARCH,
        {},
        "start_timestamp,marketprice\n1803859200000,$80\n1803862800000,($20.50)\n"
        "1803866400000,$30\n1803870000000,$40\n",
    ),
}


@pytest.fixture
def read(write):
    def read(text, subject=PRICE, per=None, first_day=date(2027, 3, 1), **keys):
        spec = RateFile(file=write("rates.csv", text), **keys)
        return read_rate_file(spec, subject, per, ZoneInfo("UTC"), first_day)

    return read


@pytest.mark.parametrize("layout", PRICE_FILES)
def test_each_publishers_layout_gives_the_same_hours_and_prices(read, layout):
    start, keys, text = PRICE_FILES[layout]
    series = read(text, per="MWh", first_day=start.date(), **keys)
    assert series.edges == [start + hours * HOUR for hours in range(5)]
    assert series.per_kwh == approx([0.08, -0.0205, 0.03, 0.04])
    assert series.gaps == series.warnings == []


def two_rows(label, value):
    return f"Datetime (UTC),{label}\n2027-03-01T00:00Z,{value}\n2027-03-01T01:00Z,{value}\n"


@pytest.mark.parametrize(
    ("subject", "label", "value", "per_kwh"),
    [
        (PRICE, "price", "0.08", 0.08),
        (PRICE, "Price (EUR/MWh)", "80", 0.08),
        (PRICE, "Preis [ct/kWh]", "8", 0.08),
        (PRICE, "Unit rate (p/kWh)", "8", 0.08),
        (CARBON, "carbon", "400", 0.4),
        (CARBON, "kgCO2e/kWh", "0.4", 0.4),
        (CARBON, "co2_kg_per_mwh", "400", 0.4),
        (CARBON, "Intensity (t/MWh)", "0.4", 0.4),
        (CARBON, "MOER (lbs CO2/MWh)", "1000", 0.45359237),
        (CARBON, "Actual Carbon Intensity (gCO2/kWh),Forecast Carbon Intensity", "400,7", 0.4),
        (
            CARBON,
            "Zone id,Carbon intensity gCO₂eq/kWh (direct),Carbon intensity gCO₂eq/kWh (Life cycle),"
            "Carbon-free energy percentage (CFE%)",
            "DE,400,500,50",
            0.4,
        ),
    ],
)
def test_the_header_gives_the_column_and_its_unit(read, subject, label, value, per_kwh):
    series = read(two_rows(label, value), subject)
    assert series.per_kwh == approx([per_kwh] * 2)
    assert series.warnings == []


def test_values_that_do_not_fit_the_assumed_unit_give_a_warning(read):
    assert "per: MWh" in read(two_rows("price", 80)).warnings[0]
    assert "kg/kWh" in read(two_rows("carbon", 0.4), CARBON).warnings[0]


def hourly(*rows):
    return "time,price\n" + "".join(f"2027-03-01 {time},{price}\n" for time, price in rows)


def test_an_empty_cell_and_a_missing_row_are_gaps(read):
    rows = [("00:00", 1), ("01:00", ""), ("02:00", 2), ("03:00", 3), ("06:00", 4), ("07:00", 5)]
    series = read(hourly(*rows))
    assert series.edges == [MARCH + hours * HOUR for hours in (0, 2, 3, 6, 7, 8)]
    assert series.gaps == [(MARCH + HOUR, MARCH + 2 * HOUR), (MARCH + 4 * HOUR, MARCH + 6 * HOUR)]


def test_a_change_from_hours_to_quarters_is_no_gap(read):
    times = ("00:00", "01:00", "02:00", "02:15", "02:30", "02:45", "03:00")
    series = read(hourly(*((time, 1) for time in times)))
    assert series.gaps == []
    assert series.edges[-1] == MARCH + 3.25 * HOUR


def numbered(label, *days):
    """Each day is its date and its periods' numbers. The prices count the rows."""
    rows = [f"{day},{number}" for day, numbers in days for number in numbers]
    return f"Date,{label},Price\n" + "".join(f"{row},{n}\n" for n, row in enumerate(rows))


def up_to(highest):
    return list(range(1, highest + 1))


@pytest.mark.parametrize(
    ("label", "minutes", "day", "numbers"),
    [
        ("Hour", 60, "2027-10-31", up_to(25)),
        ("Hour", 60, "2027-10-31", [1, 2, 3, *up_to(24)[2:]]),
        ("Hour", 60, "2027-03-28", up_to(23)),
        ("Hour", 60, "2027-03-28", [1, 2, *up_to(24)[3:]]),
        ("SettlementPeriod", 30, "2027-03-01", up_to(48)),
        ("Settlement Period", 30, "2027-10-31", up_to(50)),
        ("Settlement Period", 30, "2027-03-28", up_to(46)),
        ("Periodo", 15, "2027-10-31", up_to(100)),
    ],
)
def test_numbered_periods_follow_each_other_through_a_change_of_the_clocks(
    read, label, minutes, day, numbers
):
    first = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Europe/Berlin"))
    text = numbered(label, (day, numbers), (first.date() + 24 * HOUR, up_to(2)))
    series = read(text, timezone="Europe/Berlin")
    rows = len(numbers) + 2
    step = timedelta(minutes=minutes)
    assert series.edges == [first.astimezone(UTC) + n * step for n in range(rows + 1)]
    assert series.per_kwh == list(range(rows))


@pytest.mark.parametrize(
    ("start", "ends"),
    [
        (AUTUMN, ("02:00", "02:00", "03:00", "04:00")),
        (AUTUMN, ("02:00", "03:00", "03:00", "04:00")),
        (SPRING, ("01:00", "03:00", "04:00", "05:00")),
        (SPRING, ("01:00", "02:00", "04:00", "05:00")),
    ],
)
def test_an_hour_may_end_by_the_old_clock_or_by_the_new(read, start, ends):
    day = (start + HOUR).date()
    rows = [f"{day} {end},{price}\n" for price, end in enumerate(ends)]
    series = read("interval_end,price\n" + "".join(rows), timezone="Europe/Berlin")
    assert series.edges == [start + hours * HOUR for hours in range(5)]
    assert series.per_kwh == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (PRICE_FILES["Energinet, the newest first"][2], {}, "SpotPriceEUR.*\n.*energy.column"),
        (PRICE_FILES["CAISO, in no order"][2], {}, "line 3.*\n.*where: {LMP_TYPE: LMP}"),
        (PRICE_FILES["CAISO, in no order"][2], {"where": {"NODE": "x"}}, 'no row has "x"'),
        (hourly(("00:00", 1), ("00:00", 2)), {}, "same time as line 2.*\n.*timezone"),
        (hourly(("00:00", "cheap"), ("01:00", 1)), {}, 'line 2: price is "cheap"'),
        (hourly(("00:00", 1), ("25:00", 2)), {}, "line 3: time is"),
        (hourly(("00:00", 1)), {}, "too few rows"),
        (two_rows("EUR/MWh", 1), {"per": "kWh"}, "per MWh, but"),
        (two_rows("carbon", -1), {"subject": CARBON}, "negative"),
        ("time,price\n05/06/2027 00:00,1\n05/06/2027 01:00,1\n", {}, "which is the day"),
        (
            "time,price\n2027-03-28 01:00,1\n2027-03-28 02:00,1\n",
            {"timezone": "Europe/Berlin"},
            "line 3.*does not exist in Europe/Berlin",
        ),
        (numbered("Hour", ("2027-10-31", up_to(25))), {}, "Hour counts up to 25.*only 24 in UTC"),
        (
            numbered("Period", ("2027-03-01", up_to(24)), ("2027-03-02", up_to(96))),
            {},
            "only up to 24 on 2027-03-01",
        ),
        ("time,price\n2027-03-01,1\n9199-03-01,1\n", {}, "line 3: time is"),
        (numbered("Period", ("2027-03-01", up_to(30))), {}, "no whole day"),
        (
            numbered("Hour", ("2027-10-31", [1, 2, 25, *up_to(24)[2:]])),
            {"timezone": "Europe/Berlin"},
            "out of order",
        ),
        ("time,price\n0,1\n1,2\n", {}, "no date"),
        ("80\n70\n", {}, "no header"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_its_cause(read, text, keys, message):
    with pytest.raises(InputError, match=f"rates.csv.*{message}"):
        read(text, **keys)

"""What sacctmgr's accounts and QOS become."""

import pytest

import twin
from twin import InputError

CONF = "NodeName=n1 Gres=gpu:h100:8\nAccountingStorageEnforce=limits\n"
DUMP = "Cluster - 'c'\nParent - 'root'\nAccount - 'lab':Fairshare=2:GrpJobs=3\nParent - 'lab'\n"


def test_limits_are_inherited_unless_a_user_has_its_own(init_from, site):
    assert init_from(site).keys["accounts"] == {
        "research": {"shares": "60", "max_gpus": "32"},
        "guests": {
            "shares": "5",
            "max_jobs_per_user": "2",
            "max_gpus_per_job": "4",
            "users": {"u4": {}},
        },
        "vision": {
            "parent": "research",
            "shares": "parent",
            "max_jobs": "10",
            "time_limit": "1 d",
            "users": {
                "u1": {"shares": "3", "max_jobs": "80"},
                "u2": {"shares": "parent", "max_gpus": "16", "max_jobs": "50"},
            },
        },
    }


def test_a_qos_has_the_same_keys_from_a_table_and_from_a_dump(init_from, site):
    dump = (
        "QOS - 'normal':Description='':MaxJobsPU=100:Preempt='low':Priority=10\n"
        "QOS - 'low':GraceTime=120:GrpTRES=gres/gpu=16:PreemptMode='cancel':UsageFactor=0.250000\n"
        "QOS - 'short':MaxTRESPerJob=gres/gpu=2:MaxTRESPerUser=gres/gpu=4:"
        "MaxWallDurationPerJob=30\n"
    )
    expected = {
        "normal": {"priority": "10", "max_jobs_per_user": "100", "preempts": ["low"]},
        "low": {
            "usage_factor": "0.25",
            "max_gpus": "16",
            "preempt_mode": "cancel",
            "grace": "2 min",
        },
        "short": {"max_gpus_per_job": "2", "time_limit": "30 min", "max_gpus_per_user": "4"},
    }
    assert init_from(site / "slurm.conf", site / "qos.txt").keys["qos"] == expected
    assert init_from(site / "slurm.conf", dump).keys["qos"] == expected


def test_the_table_of_associations_gives_what_the_dump_does(init_from):
    table = "Account|User|Share|GrpJobs|MaxJobs|Def QOS\nlab||2|3||\nlab|u|1||1|\n"
    from_dump = init_from(CONF, DUMP + "User - 'u':MaxJobs=1\n")
    assert init_from(CONF, table).keys["accounts"] == from_dump.keys["accounts"]


def test_limits_that_slurm_does_not_enforce_are_left_out(init_from):
    written = init_from(CONF.replace("limits", "associations,qos"), DUMP)
    assert written.keys["accounts"] == {"lab": {"shares": "2"}}
    assert "AccountingStorageEnforce" in written.not_modelled


def test_a_limit_on_the_cluster_covers_every_account(init_from):
    accounts = init_from(CONF, DUMP.replace("'c'", "'c':GrpTRES=gres/gpu:h100=6")).scenario.accounts
    assert (accounts["root"].max_gpus, accounts["lab"].parent) == (6, "root")


def test_each_limit_that_is_not_modelled_is_named(init_from, site):
    not_modelled = init_from(site).not_modelled
    for limit in ("GrpTRESMins (u1)", "MaxSubmitPU (short)", "GrpTRES of cpu (research)"):
        assert limit in not_modelled


def test_relative_limits_are_not_taken_as_counts(init_from):
    written = init_from(CONF, "Name|Flags|GrpTRES\nhalf|Relative|gres/gpu=50\n")
    assert written.keys["qos"] == {"half": {}}
    assert "GrpTRES (half)" in written.not_modelled


@pytest.mark.parametrize(
    ("of_lab", "of_a", "first"),
    [("1", "1", "c"), ("parent", "1", "b"), ("parent", "parent", "a")],
)
def test_parent_shares_change_who_goes_first(init_from, of_lab, of_a, first):
    """Lab has used the most, and all of that was a's. c has used a little, and b nothing."""
    conf = f"{CONF}PriorityWeightFairshare=1000\nPriorityCalcPeriod=1\n"
    dump = (
        f"Account - 'lab':Fairshare={of_lab}\nAccount - 'other'\nParent - 'other'\nUser - 'c'\n"
        f"Parent - 'lab'\nUser - 'a':Fairshare={of_a}\nUser - 'b'\n"
    )
    trace = "submit,gpus,duration,user\n0,8,10,c\n1,8,600,a\n"
    trace += "".join(f"{20 + index},8,5,{user}\n" for index, user in enumerate("acb"))
    jobs = twin.run(init_from(conf, dump, trace).scenario).jobs
    assert "acb"[jobs.start_s[2:].argmin()] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DUMP + "User - 'u", "line 5: .* cut short"),
        (DUMP + "User - 'u':Fairsh", "line 5: .* cut short"),
        (DUMP + "User - 'u':MaxJobs=two", "line 5: MaxJobs is"),
        (DUMP + "User - 'u':GrpTRES=gres/gp", "line 5: GrpTRES is"),
        (DUMP + "Parent - 'lap'", 'line 5: the parent "lap" .*\nDid you mean "lab"'),
        ("Name|Priority|GrpTRES\nhigh|5\n", "line 2: the row has 2 cells"),
        ("Name|Priority\nhigh|top\n", "line 2: Priority is"),
        (
            "  Name Priority\n------ --------\n inte+       10\n",
            "line 1: .*\nRun it .* --parsable2",
        ),
    ],
)
def test_a_broken_file_gets_its_line(init_from, text, message):
    with pytest.raises(InputError, match=message):
        init_from(CONF, text)

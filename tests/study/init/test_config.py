"""What slurm.conf and scontrol's outputs become."""

from pathlib import Path

import pytest

from twin import InputError
from twin.core.text import read_file
from twin.core.time import DAY, HOUR, MINUTE, SECOND
from twin.importers.topology.tree_files import read_tree_file

NODES = "NodeName=n[1-4] CPUs=64 Gres=gpu:8\n"
CONF = NODES + "PartitionName=p Nodes=n[1-4] MaxTime=60\n"
SCONTROL = (Path(__file__).parent / "scontrol.txt").read_text()


def test_overlapping_partitions_become_groups_of_the_gpu_nodes(init_from, site):
    cluster = init_from(site / "slurm.conf").scenario.cluster
    groups = [(each.name, each.nodes, each.gpus_per_node, each.gpu.base) for each in cluster.groups]
    assert groups == [
        ("amp9", 1, 4, "a100-sxm-40gb"),
        ("amp10", 1, 4, "a100-sxm-40gb"),
        ("hop01", 4, 8, "h100-sxm"),
    ]
    pools = {name: (pool.groups, pool.time_limit_ns) for name, pool in cluster.pools.items()}
    assert pools == {"train": (None, 2 * DAY), "debug": (("amp10",), 30 * MINUTE)}
    assert cluster.cpus_per_node == pytest.approx((4 * 64 + 2 * 32) / 6, abs=0.01)


def test_the_scheduler_has_the_settings_of_the_file(init_from, site):
    assert init_from(site / "slurm.conf").keys["scheduler"] == {
        "cleanup": "0.5 s",
        "policy": "slurm",
        "estimates": "requested",
        "priority": {
            "weights": {"age": "1000", "fair_share": "10000", "qos": "5000", "gpus": "2000"},
            "half_life": "14 d",
        },
        "backfill": {"depth": "1000", "interval": "30 s", "window": "3 d"},
        "preemption": {"by": "qos", "mode": "requeue"},
        "kill_at_time_limit": "true",
        "over_time_limit": "5 min",
    }


def test_nodes_are_numbered_as_the_topology_orders_them(init_from, site):
    scenario = init_from(site).scenario
    tree = read_tree_file(read_file(scenario.fabric.file))
    assert tree.hosts == ["hop03", "hop04", "hop01", "hop02", "amp9", "amp10"]
    assert tree.starts == [[0, 2, 6]]
    assert [item.nodes for item in scenario.maintenance] == [(1,), (5,), (2, 3)]


def test_gpu_nodes_that_the_topology_lacks_get_a_leaf(init_from):
    written = init_from(CONF, "SwitchName=s Nodes=n[3-4]\n")
    tree = read_tree_file(read_file(written.scenario.fabric.file))
    assert (tree.hosts, tree.starts) == (["n3", "n4", "n1", "n2"], [[0, 2, 4]])
    assert "n1, n2" in written.guessed


@pytest.mark.parametrize(
    ("text", "limit_ns"),
    [
        ("90", 90 * MINUTE),
        ("10:01", 11 * MINUTE),
        ("2:30:00", 150 * MINUTE),
        ("2-12", 60 * HOUR),
        ("1-0:30", DAY + 30 * MINUTE),
        ("1-01:01:00", 25 * HOUR + MINUTE),
        ("infinite", None),
    ],
)
def test_times_are_read_as_slurm_reads_them(init_from, text, limit_ns):
    cluster = init_from(CONF.replace("=60", f"={text}")).scenario.cluster
    assert cluster.pools["p"].time_limit_ns == limit_ns


@pytest.mark.parametrize(
    "text",
    [
        CONF.lower(),
        CONF.replace("\n", "\r\n"),
        CONF.replace("=", " = "),
        CONF.replace(" ", " \\\n\t"),
        CONF.replace("Nodes=n[1-4]", 'Nodes="n[1-2],n3,n4"'),
        "PartitionName=DEFAULT MaxTime=5\nPartitionName=DEFAULT MaxTime=60\n"
        + CONF.replace(" MaxTime=60", ""),
        CONF + "PartitionName=empty Nodes= MaxTime=5\n",
    ],
)
def test_a_configuration_means_the_same_however_it_is_written(init_from, text):
    assert init_from(text).keys == init_from(CONF).keys


def test_gpus_that_the_catalog_lacks_stay_apart(init_from):
    written = init_from("NodeName=a Gres=gpu:l40s:4\nNodeName=b Gres=gpu:h100:4\n")
    first, second = (group.gpu.base for group in written.scenario.cluster.groups)
    assert first != second == "h100-sxm"
    assert "no l40s" in written.guessed


def test_scontrol_gives_settings_partitions_and_nodes(init_from):
    written = init_from(SCONTROL)
    cluster, scheduler = written.scenario.cluster, written.scenario.scheduler
    assert (cluster.nodes, cluster.gpus_per_node, cluster.gpu.base) == (2, 4, "a100-sxm-40gb")
    assert (cluster.pools["spot"].tier, cluster.pools["spot"].grace_ns) == (0, 120 * SECOND)
    assert (scheduler.preemption.by, scheduler.preemption.mode) == ("pool", "cancel")
    assert (scheduler.priority.half_life_ns, scheduler.priority.max_age_ns) == (0, 3 * DAY)
    assert scheduler.priority.favor_small
    assert scheduler.over_time_limit_ns == 10 * MINUTE
    assert written.not_modelled.endswith("GPUs. Settings: PriorityUsageResetPeriod=MONTHLY.")


def test_scontrol_wins_over_slurm_conf(init_from):
    settings = SCONTROL[: SCONTROL.index("PartitionName")]
    scenario = init_from(settings, CONF + "PriorityWeightAge=7\n").scenario
    assert (scenario.scheduler.priority.weights.age, scenario.cluster.nodes) == (100, 4)


def test_settings_without_nodes_get_guessed_ones(init_from):
    assert "No file shows the nodes" in init_from(SCONTROL.partition("PartitionName")[0]).guessed


@pytest.mark.parametrize(
    "setting",
    [
        "PriorityFlags=NO_FAIR_TREE",
        "PriorityType=priority/own",
        "PriorityWeightAssoc=5",
        "PreemptMode=SUSPEND,GANG",
        "SchedulerType=sched/own",
        "SelectType=select/linear",
        "Licenses=matlab:2",
        "FromTheFuture=0",
        "FromTheFuture=some words",
    ],
)
def test_a_setting_that_is_not_modelled_is_named(init_from, setting):
    written = init_from(f"{CONF}{setting}\nSlurmctldPort=6817\n")
    assert f"Settings: {setting}." in written.not_modelled
    assert setting in written.path.read_text()


@pytest.mark.parametrize(
    "setting", ["OverSubscribe=FORCE:2", "State=DOWN", "OverTimeLimit=9", "X=0"]
)
def test_a_partitions_setting_that_is_not_modelled_is_named(init_from, setting):
    written = init_from(f"{CONF}PartitionName=q Nodes=n1 {setting}\n")
    assert f"Of partitions: {setting} (q)." in written.not_modelled


@pytest.mark.parametrize(
    "line", ["SchedulerType=sched/builtin", "SchedulerParameters=bf_interval=-1"]
)
def test_backfill_can_be_off(init_from, line):
    assert init_from(CONF + line).scenario.scheduler.backfill.depth == 0


def test_a_password_stays_out_of_the_scenario(init_from):
    text = init_from(CONF + "AccountingStoragePass=hunter2\nNewPass=hunter2\n").path.read_text()
    assert "NewPass" in text
    assert "hunter2" not in text


def test_basic_priority_ignores_the_weights(init_from):
    text = CONF + "PriorityType=priority/basic\nPriorityWeightAge=5\n"
    assert init_from(text).scenario.scheduler.priority is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONF + "PriorityWeightAge=lots\n", "line 3: PriorityWeightAge is .* not a whole number"),
        (CONF + "SchedulerTy", "line 3: .* is not a setting"),
        (CONF + "Include gone.conf\n", "line 3: it includes .*gone.conf.*\nCopy"),
        (CONF + "Include file-0.txt\n", "line 3: .* includes itself"),
        (CONF + NODES, "line 3: the node .* is defined twice"),
        (CONF.replace("=60", "=1h"), "line 2: MaxTime is .* not a time"),
        (CONF.replace("Nodes=n[1-4]", "Nodes=n[1-5]"), 'line 2: Nodes has "n5"'),
        (CONF.replace("Nodes=n[1-4] MaxTime=60", "Nodes=n[1-"), "line 2: .* not a host list"),
        (CONF.replace("gpu:8", "gpu:8:x:"), "line 1: Gres is"),
        (CONF.replace(" Gres=gpu:8", ""), "none of its nodes has GPUs"),
        (SCONTROL[: SCONTROL.index("PriorityType")], "line 19: the configuration ends here"),
    ],
)
def test_a_broken_configuration_gets_its_line(init_from, text, message):
    with pytest.raises(InputError, match=message):
        init_from(text)

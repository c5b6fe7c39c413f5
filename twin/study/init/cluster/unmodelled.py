"""Lists the settings that may affect scheduling and did not reach the scenario.

A setting is listed unless it is known to be harmless, so one from a newer Slurm is listed too.
"""

import re

from twin.core.errors import first_few
from twin.importers.slurm.config import Config
from twin.importers.slurm.settings import Setting, Settings
from twin.study.init.draft import Draft


def _names(text: str) -> re.Pattern[str]:
    """Match any of these names, in which * stands for any letters."""
    return re.compile("|".join(text.replace("*", r"\w*").split()), re.IGNORECASE)


# Daemons, logs, security, launching and accounting.
_HARMLESS_IN_CLUSTER = _names("""
    AccountingStorage* AccountingStore* AcctGather* AllowSpecResourcesUsage Auth* Backup* Bcast*
    BatchStartTimeout BOOT_TIME Cert* CliFilter* ClusterName CommunicationParameters Control*
    CoreSpecPlugin CpuFreq* CredType CryptoType DataParserParameters DebugFlags DefRuntimePlugin
    DisableRootJobs EioTimeout EnforcePartLimits EpilogMsgTime EpilogTimeout ExtSensors*
    FastSchedule FirstJobId GetEnvTimeout GpuFreqDef GresTypes GroupUpdate* HASH_VAL HashPlugin
    HealthCheck* HttpParserType InactiveLimit InteractiveStepOptions JobAcctGather* JobComp*
    JobContainerType JobCredential* JobFileAppend JobRequeue KeepAliveTime KillOnBadExit
    Launch* LicenseParameters LogTimeFormat Mail* MaxArraySize MaxBatchRequeue MaxDBDMsgs MaxJobId
    MaxNodeCount MaxStepCount MaxTasksPerNode MessageTimeout Metrics* MinJobAge Mpi* NamespaceType
    NEXT_JOB_ID PluginDir PlugStackConfig PrEp* PrivateData ProctrackType PrologEpilogTimeout
    PrologFlags PrologTimeout Propagate* RebootProgram ReconfigFlags Resume* ResvEpilog ResvProlog
    ReturnToService RoutePlugin SallocDefaultCommand SbcastParameters SchedulerTimeSlice
    ScronParameters Serializer* SLURM_CONF SLURM_VERSION Slurmctld* Slurmd* Slurmrestd*
    SlurmSchedLog* SlurmstepdParameters SlurmUser Srun* StateSaveLocation SuspendExc*
    SuspendProgram SuspendRate SuspendTimeout SwitchParameters SwitchType Task* TCPTimeout TLS*
    TmpFS TrackWCKey TreeWidth Unkillable* UrlParserType UsePAM VSizeFactor WaitTime X11Parameters
    DependencyParameters MCSParameters PowerParameters PrioritySiteFactorParameters MULTIPLE_SLURMD
""")
_HARMLESS_IN_PARTITION = _names("""
    AllocNodes CpuBind Default DisableRootJobs Hidden PowerDownOnIdle ResumeTimeout SuspendTimeout
    Total* TRES
""")
_HARMLESS_IN_NODE = _names("""
    ActiveFeatures Alloc* Arch Ave* BcastAddr Boards BootTime Cap* CfgTRES Comment Cores* CpuBind
    CPU* Current* ExtSensors* Extra Gres* Instance* LastBusyTime MCS_label *Mem* NextState NodeAddr
    NodeHostname OS Owner Parameters Partitions Port Reason ReservationName Restricted*
    ResumeAfterTime SlurmdStartTime Sockets* State Threads* TmpDisk Topology TRES* Version Weight
""")
# These do nothing while they are 0, NO, ALL or UNLIMITED, as scontrol shows them by default.
_OFF_BY_DEFAULT = _names("""
    Allow* CompleteWait DefaultTime DefMem* Exclusive* GraceTime LLN MaxCPUs* MaxMem* MaxNodes
    MinNodes OverSubscribe PreemptExemptTime PreemptMode PriorityWeightAssoc ReqResv ResvOverRun
    RootOnly Shared SuspendTime
""")
_OFF = ("0", "0 sec", "0 min", "00:00:00", "no", "off", "all", "disabled")
_SECRET = re.compile("pass|secret|token", re.IGNORECASE)  # scenarios and reports get shared
# The values with which other settings do what twin does, or close to it.
_AS_MODELLED = {
    "fairsharedampeningfactor": ("1",),
    "killwait": ("30", "30 sec"),
    "minnodes": ("1",),
    "maxjobcount": ("10000",),
    "mcsplugin": ("mcs/none",),
    "preempttype": ("preempt/none",),
    "priorityflags": ("max_tres", "max_tres_gres"),
    "prioritysitefactorplugin": ("site_factor/none",),
    "selecttype": ("select/cons_tres",),
    "selecttypeparameters": ("cr_core", "cr_cpu", "cr_core_memory", "cr_cpu_memory"),
    "state": ("up",),
    "topologyplugin": ("topology/none", "topology/default", "topology/flat"),
}


def _matters(setting: Setting) -> bool:
    """Say whether a setting has a value that may change anything."""
    value = setting.value.lower()
    if setting.is_empty or value in _AS_MODELLED.get(setting.name.lower(), ()):
        return False
    is_off = setting.is_unlimited or value in _OFF
    return not (is_off and _OFF_BY_DEFAULT.fullmatch(setting.name))


class LeftOut:
    """Collects settings that are not modelled, and words them in a few sentences."""

    def __init__(self) -> None:
        self._by_section: dict[str, list[str]] = {}
        self._owners: dict[tuple[str, str], list[str]] = {}

    def add(self, setting: Setting, section: str = "Settings") -> None:
        """Add a setting of the whole cluster."""
        text = setting.name if _SECRET.search(setting.name) else str(setting)
        self._by_section.setdefault(section, []).append(text)

    def add_of(self, owner: str, kind: str, name: str) -> None:
        """Add a setting that many partitions, say, may have. `kind` is their plural."""
        self._owners.setdefault((kind, name), []).append(owner)

    def sentences(self) -> list[str]:
        by_section = {name: list(dict.fromkeys(each)) for name, each in self._by_section.items()}
        for (kind, name), owners in self._owners.items():
            listed = first_few(dict.fromkeys(owners), most=2)
            by_section.setdefault(f"Of {kind}", []).append(f"{name} ({listed})")
        return [f"{section}: {'; '.join(each)}." for section, each in by_section.items()]


def note_config(config: Config, draft: Draft, left_out: LeftOut) -> None:
    """Add what is left of the configuration, once all that is modelled has been taken."""
    for setting in _left(config.settings, _HARMLESS_IN_CLUSTER):
        left_out.add(setting)
    pools = draft.get("cluster.pools") or config.partitions
    for name, partition in config.partitions.items():
        if name in pools:  # the others have no GPUs
            for setting in _left(partition.settings, _HARMLESS_IN_PARTITION):
                left_out.add_of(name, "partitions", str(setting))
    for settings in config.node_settings:
        for setting in _left(settings, _HARMLESS_IN_NODE):
            left_out.add(Setting(setting.name, "", setting.place), "Of nodes")
    weights = {
        each.value if (each := node.peek("Weight")) else "1" for node in config.node_settings
    }
    if len(weights) > 1:
        left_out.add(Setting("Weight", "", ""), "Of nodes")
    if config.settings:
        draft.not_modelled.append("CPUs and memory. A job waits only for GPUs.")


def _left(settings: Settings, harmless: re.Pattern[str]) -> list[Setting]:
    return [
        each for each in settings.left() if _matters(each) and not harmless.fullmatch(each.name)
    ]

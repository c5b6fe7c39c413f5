"""`twin run`: one scenario, on one seed or several."""

import gc

import twin
from twin.cli import options, terminal


def run(
    source: options.Source,
    settings: options.Settings = None,
    seed: options.Seed = None,
    seeds: options.Seeds = 1,
    workers: options.Workers = None,
    allow_code: options.AllowCode = False,
    out: options.Out = None,
    no_report: options.NoReport = False,
    open_report: options.Open = False,
    as_json: options.Json = False,
) -> None:
    """Simulate a scenario, and write its results and a report."""
    from twin.core import interrupt
    from twin.report.findings.run_answer import run_answer

    scenario = options.load_scenario(source, settings, seed, allow_code)
    folder = options.output_folder(out, scenario.name)
    with terminal.progress_bar() as progress, interrupt.deferred():
        if seeds > 1:
            processes = options.worker_count(workers)
            result = twin.repeat(scenario, seeds, workers=processes, progress=progress)
        else:
            result = twin.run(scenario, progress=progress, stability_map=not no_report)
    # Free a large run's jobs before its report needs the memory.
    del scenario
    gc.collect()
    result.save(folder, report=not no_report)
    answer = run_answer(result, str(folder))
    lines = [*terminal.answer_lines(answer), options.deliver(folder, no_report, open_report)]
    terminal.print_result(result.summary, as_json, lines, result.summary["warnings"])
    if result.summary["partial"]:
        raise KeyboardInterrupt  # the Ctrl-C that was deferred

// Joins the timeline, the table of jobs and the choice of a variant.
"use strict";

const JOB_CONTEXT = 1.3; // the view of a job is this many times its life

class Explorer {
  constructor({runs, classes, causes, first, page_rows}) {
    this.runs = runs;
    this.kinds = {classes, causes};
    all(".scripted").forEach(each => each.hidden = false);
    this.timeline = new Timeline(runs, classes, job => this.chooseJob(job));
    if (byId("jobs")) this.table = new JobTable(page_rows, job => this.goToJob(job));
    for (const choice of all(".variant")) {
      choice.addEventListener("change", () => this.chooseRun(choice.selectedIndex));
    }
    this.chooseRun(first);
  }

  /** Switch variants. The times in view stay, and so does the chosen job. */
  chooseRun(index) {
    this.run = this.runs[index];
    all(".variant").forEach(choice => choice.selectedIndex = index);
    const jobs = jobsOf(this.run);
    this.timeline.show(this.run, jobs);
    this.table?.show(this.run, jobs);
    this.chooseJob(jobs.find(job => job.name === this.job?.name));
  }

  chooseJob(job) {
    this.job = job;
    this.timeline.highlight(job);
    this.table?.highlight(job);
    byId("job").hidden = !job;
    if (job) byId("job").replaceChildren(...accountOf(job, this.run, this.kinds));
  }

  goToJob(job) {
    this.chooseJob(job);
    const life_s = (job.end_s ?? this.run.end_s) - job.submit_s;
    this.timeline.centre(job.submit_s + life_s / 2, JOB_CONTEXT * life_s);
    byId("job").scrollIntoView({block: "end"});
  }
}

async function explore() {
  const explorer = new Explorer(await unpack(byId("explorer-data").textContent).json());
  await Promise.all(explorer.timeline.panels.map(panel => panel.shown));
  byId("panels").ariaBusy = "false";
}

explore();

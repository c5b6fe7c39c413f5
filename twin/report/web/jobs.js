// The table of jobs, which the reader can search and sort, and the account of one job.
"use strict";

const compareText = new Intl.Collator("en", {numeric: true}).compare;

/** Turn a run's columns of values into an object for each job. */
function jobsOf(run) {
  const columns = Object.entries(run.jobs.values);
  const jobAt = row => Object.fromEntries(columns.map(([key, values]) => [key, values[row]]));
  return Array.from({length: run.jobs.kept}, (_, row) => jobAt(row));
}

function cellText(job, {key, format}) {
  if (job[key] === null) return ABSENT;
  if (!format) return job[key];
  const text = formats[format](job[key]);
  return key === "wait_s" && job.still_waits ? `over ${text}` : text;
}

class JobTable {
  constructor(pageRows, chooseJob) {
    this.pageRows = pageRows;
    this.rowCount = pageRows;
    this.chooseJob = chooseJob;
    this.order = {key: "wait_s", descending: true};
    byId("job-search").addEventListener("input", () => this.fill());
    byId("more-jobs").addEventListener("click", () => {
      this.rowCount += pageRows;
      this.fill();
    });
  }

  show(run, jobs) {
    this.run = run;
    this.jobs = jobs;
    const headings = run.jobs.columns.map(column => {
      const button = element("button", {onclick: () => this.sortBy(column)}, column.heading);
      return element("th", {scope: "col"}, button);
    });
    byId("jobs").tHead.rows[0].replaceChildren(...headings);
    this.fill();
  }

  highlight(job) {
    this.chosen = job;
    [...byId("jobs").tBodies[0].rows].forEach((row, index) => {
      row.ariaCurrent = this.shown[index] === job ? "true" : null;
    });
  }

  /** The first click sorts numbers downwards and text upwards. The next reverses the order. */
  sortBy({key, format}) {
    const descending = key === this.order.key ? !this.order.descending : Boolean(format);
    this.order = {key, descending};
    this.fill();
  }

  /** A job that never started has the longest wait. A missing value is last in either order. */
  compare(a, b) {
    const {key, descending} = this.order;
    if (a[key] == null || b[key] == null) return (a[key] == null) - (b[key] == null);
    let order = typeof a[key] === "string" ? compareText(a[key], b[key]) : a[key] - b[key];
    if (key === "wait_s" && a.still_waits !== b.still_waits) order = a.still_waits - b.still_waits;
    return descending ? -order : order;
  }

  matching() {
    const words = byId("job-search").value.toLowerCase().split(/\s+/);
    const keys = this.run.jobs.columns.filter(column => !column.format).map(column => column.key);
    return this.jobs.filter(job => {
      const text = keys.map(key => job[key] ?? "").join(" ").toLowerCase();
      return words.every(word => text.includes(word));
    });
  }

  fill() {
    const {columns} = this.run.jobs;
    const matching = this.matching().sort((a, b) => this.compare(a, b));
    this.shown = matching.slice(0, this.rowCount);
    byId("jobs").tBodies[0].replaceChildren(...this.shown.map(job => this.row(job)));
    const direction = this.order.descending ? "descending" : "ascending";
    all("#jobs th").forEach((heading, index) => {
      heading.ariaSort = columns[index].key === this.order.key ? direction : null;
    });
    byId("job-count").textContent = this.countText(matching.length);
    byId("more-jobs").hidden = this.shown.length === matching.length;
    this.highlight(this.chosen);
  }

  row(job) {
    const [name, ...rest] = this.run.jobs.columns.map(column => cellText(job, column));
    const button = element("button", {onclick: () => this.chooseJob(job)}, name);
    return element("tr", {}, ...[button, ...rest].map(content => element("td", {}, content)));
  }

  countText(matches) {
    const {kept, total} = this.run.jobs;
    const variant = this.run.label ? `With ${this.run.label}. ` : "";
    let text = `${variant}Jobs shown: ${digits(this.shown.length)} of ${digits(matches)}`;
    text += matches < kept ? " that match." : ".";
    if (kept < total) {
      text += ` This page holds ${digits(kept)} of ${digits(total)} jobs, with the largest in each column;`;
      text += " jobs.csv has them all.";
    }
    return text;
  }
}

function lifeOf(job) {
  const submitted = `It was submitted at ${job.submitted_at ?? formats.moment(job.submit_s)}`;
  if (job.state === "rejected") return `${submitted}, and rejected: it can never fit, or is over a limit.`;
  const waited = formats.duration(job.wait_s);
  if (job.still_waits) return `${submitted}, and had not started when the run ended ${waited} later.`;
  const start = job.wait_s ? `waited ${waited}` : "started at once";
  const end = job.end_s === null ? ", until the run ended" : "";
  return `${submitted}, ${start}, and ran for ${formats.duration(job.run_s)}${end}.`;
}

/** A bar that splits one of a job's totals, and its legend. It is left out if the total is 0. */
function splitOf(job, title, kinds, write) {
  const parts = kinds.filter(({name}) => job[name] > 0);
  if (!parts.length) return [];
  const total = parts.reduce((sum, {name}) => sum + job[name], 0);
  const segments = parts.map(({name, colour}) => {
    const segment = swatch(colour);
    segment.style.width = `${100 * job[name] / total}%`;
    return segment;
  });
  const items = parts.map(({name, label, colour}) => {
    return [`${label} ${write(job[name])} (${formats.percent(job[name] / total)})`, colour];
  });
  const legend = element("p", {className: "read-out"}, element("strong", {}, title), ...items.map(legendItem));
  return [element("div", {className: "ledger"}, ...segments), legend];
}

/** The elements that tell one job's story: its times, why it waited, and its own ledger. */
function accountOf(job, run, {classes, causes}) {
  const behind = job.behind ? ` It was behind job ${job.behind}.` : "";
  return [
    element("h3", {}, `${job.name}: ${digits(job.gpus)} ${job.gpus === 1 ? "GPU" : "GPUs"}, ${job.state}`),
    element("p", {}, lifeOf(job) + behind),
    ...splitOf(job, "It waited for", causes, formats.duration),
    ...splitOf(job, run.warmup_s ? "GPU-hours after the warm-up" : "GPU-hours", classes, digits),
  ];
}

import { drawChart } from "./charts.js";
import { DAY, MINUTE, count, duration, el, moment, whole } from "./text.js";

const REFRESH_MS = 5000;

const series = (...entries) => entries.map(([key, label, colour]) => ({ key, label, colour }));

const PANELS = [
  {
    title: "Pages fetched",
    kind: "count",
    series: series(["pages", "Pages", "blue"], ["robots", "robots.txt", "amber"]),
  },
  {
    title: "URLs by status",
    kind: "level",
    series: series(
      ["FETCHED", "Fetched", "blue"],
      ["REDIRECTION", "Redirect", "violet"],
      ["FETCH_ERROR", "Retrying", "amber"],
      ["ERROR", "Error", "red"],
      ["DISCOVERED", "New", "grey"],
    ),
  },
  {
    title: "URLs waiting in queues",
    kind: "mean",
    series: series(["queued", "Buffered URLs", "pale"]),
    line: {
      label: "Mean time in queues",
      colour: "violet",
      value: (bucket) => (bucket.pages ? bucket.queue_ms / bucket.pages : undefined),
    },
  },
  {
    title: "Documents indexed",
    kind: "count",
    series: series(["indexed", "Indexed", "teal"], ["filtered", "Filtered", "amber"]),
  },
  {
    title: "Status updates by source",
    kind: "count",
    series: series(
      ["by_links", "Links", "pale"],
      ["by_parser", "Parser", "blue"],
      ["by_spider", "Spider", "teal"],
      ["by_sitemap", "Sitemaps", "violet"],
      ["by_fetcher", "Fetcher", "amber"],
    ),
  },
  {
    title: "Bulk requests",
    kind: "count",
    series: series(["commits", "Status store", "violet"], ["bulks", "Index", "teal"]),
  },
];

const byId = (id) => document.getElementById(id);
const cards = PANELS.map(() => byId("charts").appendChild(el("section", { class: "card" })));
let span = "";
let shown = null;
let timer = null;
let questions = 0;

async function get(view, parameters) {
  let response;
  try {
    response = await fetch(`api/${view}?${new URLSearchParams(parameters)}`);
  } catch {
    throw new Error("The dashboard's server does not answer.");
  }
  const data = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(data.error);
  return data;
}

function showHealth(text, tone, alerts) {
  Object.assign(byId("health"), { textContent: text, className: `badge ${tone}` });
  byId("alerts").replaceChildren(...alerts.map((alert) => el("p", { class: "alert" }, alert)));
}

function health({ workers, run }) {
  if (workers.some((worker) => worker.problem)) return ["Unhealthy", "red"];
  if (workers.length) return [workers.some((worker) => worker.busy) ? "Crawling" : "Idle", "teal"];
  if (!run.number) return ["Not started", "grey"];
  return run.ended ? ["Finished", "blue"] : ["No workers", "amber"];
}

function showHeading(state) {
  const { run, workers, deletions_held: braked } = state;
  document.title = `${state.crawl} · scrapy-stormlike`;
  byId("crawl").textContent = state.crawl;
  const when = moment(run.ended ?? run.started, { ...DAY, ...MINUTE });
  const name = `${run.continuous ? "Continuous run" : "Run"} ${run.number}`;
  byId("run").textContent = run.number ? `${name}, ${run.ended ? "ended" : "begun"} ${when}` : "";
  const alerts = workers.filter((w) => w.problem).map((w) => `${w.name}: ${w.problem}`);
  if (braked.length) {
    alerts.push(
      `Deletions from the index are stopped for ${braked.join(", ")}. ` +
        "See them with: scrapy stormlike purge --held",
    );
  }
  showHealth(...health(state), alerts);
}

function showTiles(state) {
  const { counts, history, total } = state;
  const failed = counts.ERROR + counts.FETCH_ERROR;
  const share = (part) => `${total ? +((100 * part) / total).toFixed(1) : 0}% of all URLs`;
  const optional = (seconds, ending = "") =>
    seconds === null ? "–" : duration(Math.round(seconds)) + ending;
  const wait = state.next_due && Math.max(1, Date.parse(state.next_due) / 1000 - state.now);
  const tiles = [
    ["URLs", whole(total), `${whole(counts.DISCOVERED)} not fetched yet`],
    ["Fetched", whole(counts.FETCHED), share(counts.FETCHED)],
    ["Failed", whole(failed), share(failed)],
    ["Due now", whole(state.due), wait ? `more fall due in ${duration(wait)}` : "none later"],
    ["Oldest due URL", optional(state.oldest_due), state.due ? "spent waiting" : "nothing is due"],
    ["Last success", optional(state.since_success, " ago"), "on any worker"],
  ];
  byId("tiles").replaceChildren(
    ...tiles.map(([name, figure, note]) =>
      el("div", {}, el("dt", {}, name), el("dd", {}, figure), el("dd", { class: "muted" }, note))),
  );
  byId("step").textContent = `of all workers, ${duration(history.step)} to a bar`;
}

function showSpans({ spans, span: current }) {
  const group = byId("spans");
  if (!group.children.length) {
    for (const seconds of spans) {
      const days = seconds / 86400;
      const name = days > 360 ? `${whole(days / 365)} y` : days > 90 ? "3 mo" : duration(seconds);
      group.appendChild(el("button", { value: seconds }, name)).onclick = () => {
        span = seconds;
        refresh();
      };
    }
  }
  for (const button of group.children) button.ariaPressed = Number(button.value) === current;
}

function showTable(id, heads, rows, whenEmpty) {
  const row = (tag, cells) => el("tr", {}, ...cells.map((cell) => el(tag, {}, cell)));
  const head = heads && el("thead", {}, row("th", heads));
  const table = el("table", {}, head, el("tbody", {}, ...rows.map((cells) => row("td", cells))));
  byId(id).replaceChildren(rows.length ? table : el("p", { class: "muted" }, whenEmpty));
}

function meter(share, colour) {
  const bar = el("span", { class: colour });
  bar.style.width = `${100 * share}%`;
  return el("div", { class: "meter" }, bar);
}

const badge = (text, tone, title) => el("span", { class: `badge ${tone}`, title: title ?? "" }, text);
const name = (text) => el("span", { class: "name", title: text }, text);

function hostState(host) {
  if (host.paused) {
    const until = host.paused_until && `until ${moment(host.paused_until, { ...DAY, ...MINUTE })}`;
    return badge(`Paused: ${host.paused}`, "amber", until);
  }
  if (host.capped) return badge("Capped", "violet", "It has used its budget of pages");
  if (host.worker) return badge("Active", "teal", host.worker);
  return badge(host.backlog ? "Waiting" : "Done", "grey");
}

function workerState(worker) {
  if (worker.problem) return badge("Unhealthy", "red", worker.problem);
  return worker.busy ? badge("Busy", "teal") : badge("Idle", "grey");
}

function showTables({ hosts, errors, workers }) {
  const hostRows = hosts.map((host) => [
    name(host.host),
    meter(host.urls ? 1 - host.backlog / host.urls : 0, "blue"),
    whole(host.urls),
    whole(host.backlog),
    host.delay ? duration(host.delay) : "–",
    hostState(host),
  ]);
  const heads = ["Host", "Visited", "URLs", "Backlog", "Delay", "State"];
  showTable("hosts", heads, hostRows, "None yet.");
  const causes = Object.entries(errors).sort(([, a], [, b]) => b - a);
  const most = causes[0]?.[1];
  const errorRows = causes.map(([cause, n]) => [name(cause), meter(n / most, "red"), whole(n)]);
  showTable("errors", null, errorRows, "None.");
  const workerRows = workers.map((worker) => [
    name(worker.name),
    count(worker.hosts, "host"),
    count(worker.visits, "visit"),
    workerState(worker),
  ]);
  showTable("workers", null, workerRows, "None is running.");
}

function showCharts() {
  PANELS.forEach((panel, index) => {
    const isBeingRead = cards[index].querySelector(".tip:not([hidden])");
    if (shown && !isBeingRead) drawChart(cards[index], panel, shown.history);
  });
}

async function refresh() {
  clearTimeout(timer);
  const asked = span;
  try {
    if (!document.hidden || !shown) {
      const state = await get("state", { span });
      if (asked !== span) return;
      shown = state;
      showHeading(state);
      showTiles(state);
      showSpans(state.history);
      showTables(state);
      showCharts();
    }
  } catch (error) {
    showHealth("No data", "red", [error.message]);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS);
}

async function search(words) {
  const { hits } = await get("search", { words });
  const items = hits.map(({ url, title, snippet }) => {
    const isWeb = /^https?:\/\//i.test(url);
    const explainIt = el("button", {}, "Explain");
    explainIt.onclick = () => ask((byId("question").value = url));
    return el(
      "li",
      {},
      el("a", isWeb ? { href: url, target: "_blank", rel: "noreferrer" } : {}, title || url),
      el("p", { class: "muted" }, url, isWeb && explainIt),
      el("p", {}, snippet),
    );
  });
  const heading = `${hits.length ? "Best matches for" : "Nothing matches"} “${words}”`;
  return [el("h3", {}, heading), el("ol", {}, ...items)];
}

async function explain(url) {
  const { summary, facts } = await get("explain", { url });
  const rows = facts.flatMap(([label, text]) => [el("dt", {}, label), el("dd", {}, text)]);
  return [el("h3", {}, summary), el("dl", {}, ...rows)];
}

async function ask(question) {
  const turn = ++questions;
  const view = /^https?:\/\//i.test(question) ? explain : search;
  const parts = question ? await view(question).catch((error) => [el("h3", {}, error.message)]) : [];
  if (turn === questions) {
    byId("answer").replaceChildren(...parts);
    byId("answer").hidden = !question;
  }
}

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  ask(byId("question").value.trim());
};
byId("question").oninput = (event) => event.target.value || ask("");
addEventListener("resize", showCharts);
document.addEventListener("visibilitychange", refresh);
refresh();

// Stacked bars over time, drawn as SVG, with an optional line on an axis of its own.

import { DAY, MINUTE, SECOND, brief, duration, el, moment, svg, whole } from "./text.js";

const HEIGHT = 148;
const TOP = 8;
const BOTTOM = HEIGHT - 20;
const LEFT = 38;
const NARROWEST = 160;
const FEWEST_BARS = 24;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** The start of every bar, including those in which nothing happened. */
function starts({ buckets, span, step, until }) {
  const last = Math.max(Math.floor(until / step) * step, buckets.at(-1)?.start ?? 0);
  const known = (last - (buckets[0]?.start ?? last)) / step + 1;
  const length = Math.min(Math.max(known, FEWEST_BARS), span / step);
  return Array.from({ length }, (_, index) => last - (length - 1 - index) * step);
}

/** The least round number that is no smaller, and whose half is round too. */
function ceiling(value) {
  if (value <= 2) return 2;
  const power = 10 ** Math.floor(Math.log10(value));
  const round = [10, 12, 16, 20, 30, 40, 60, 80, 100].map((tenths) => (tenths * power) / 10);
  return round.find((n) => n >= value && n % 2 === 0);
}

function columnsOf(panel, history) {
  const byStart = new Map(history.buckets.map((bucket) => [bucket.start, bucket]));
  let values = panel.series.map(() => 0);
  return starts(history).map((start) => {
    const bucket = byStart.get(start) ?? {};
    values = panel.series.map(({ key }, index) => {
      if (panel.kind === "level") return bucket[key] ?? values[index];
      return (bucket[key] ?? 0) / (panel.kind === "mean" ? history.step : 1);
    });
    const growing = panel.kind !== "level" && start + history.step > history.settled;
    return { start, values, growing, line: panel.line?.value(bucket) };
  });
}

function legend(panel, columns) {
  const entries = panel.series.map(({ label, colour }, index) => {
    const total = sum(columns.map((column) => column.values[index]));
    if (index > 0 && total === 0 && panel.series.length > 2) return null;
    const figure = panel.kind === "count" && el("b", {}, brief(Math.round(total)));
    return el("li", { class: colour }, label, figure);
  });
  const line = panel.line && el("li", { class: `line ${panel.line.colour}` }, panel.line.label);
  return el("ul", { class: "legend" }, ...entries, line);
}

function plot(panel, columns, step, width) {
  const right = width - (panel.line ? 46 : 2);
  const pitch = (right - LEFT) / columns.length;
  const gap = Math.min(2, pitch * 0.22);
  const top = ceiling(Math.max(...columns.map((column) => sum(column.values))));
  const lineTop = ceiling(Math.max(...columns.map((column) => column.line ?? 0)));
  const y = (share) => BOTTOM - share * (BOTTOM - TOP);
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  const chart = svg("svg", { width, height: HEIGHT, role: "img", "aria-label": panel.title });

  for (const share of [0, 0.5, 1]) {
    chart.append(
      svg("line", { class: "grid", x1: LEFT, x2: right, y1: y(share), y2: y(share) }),
      label(LEFT - 8, y(share) + 4, "end", brief(top * share)),
    );
    if (panel.line && share) {
      chart.append(label(right + 8, y(share) + 4, "start", duration((lineTop * share) / 1000)));
    }
  }
  const covered = columns.length * step;
  const parts = covered > 3 * 86400 ? DAY : covered > 600 ? MINUTE : SECOND;
  for (const [share, anchor] of [[0, "start"], [0.5, "middle"], [1, "end"]]) {
    const time = moment((columns[0].start + share * covered) * 1000, parts);
    chart.append(label(LEFT + share * (right - LEFT), HEIGHT - 3, anchor, time));
  }

  let path = "";
  columns.forEach((column, position) => {
    const x = LEFT + position * pitch;
    const hover = svg("rect", { class: "hover", x, y: TOP, width: pitch, height: BOTTOM - TOP });
    const group = svg("g", { "data-column": position }, hover);
    group.classList.toggle("growing", column.growing);
    let below = 0;
    column.values.forEach((value, index) => {
      if (value <= 0) return;
      below += value;
      const size = { width: pitch - gap, height: (value / top) * (BOTTOM - TOP) };
      const place = { x: x + gap / 2, y: y(below / top) };
      group.append(svg("rect", { class: `bar ${panel.series[index].colour}`, ...place, ...size }));
    });
    chart.append(group);
    if (column.line !== undefined) {
      const move = columns[position - 1]?.line === undefined ? "M" : "L";
      path += `${move}${x + pitch / 2} ${y(column.line / lineTop)}h0`;
    }
  });
  if (path) chart.append(svg("path", { class: panel.line.colour, d: path }));
  return chart;
}

function tooltip(panel, column) {
  const rows = panel.series.map(({ label, colour }, index) =>
    el("li", { class: colour }, label, el("b", {}, whole(column.values[index]))));
  if (column.line !== undefined) {
    const { label, colour } = panel.line;
    const figure = el("b", {}, duration(column.line / 1000));
    rows.push(el("li", { class: `line ${colour}` }, label, figure));
  }
  const time = moment(column.start * 1000, { ...DAY, ...SECOND });
  return [time, el("ul", { class: "legend" }, ...rows)];
}

export function drawChart(card, panel, history) {
  const columns = columnsOf(panel, history);
  const tip = el("div", { class: "tip", hidden: "" });
  const frame = el("div", { class: "plot" }, tip);
  card.replaceChildren(el("h3", {}, panel.title), legend(panel, columns), frame);
  frame.append(plot(panel, columns, history.step, Math.max(frame.clientWidth, NARROWEST)));
  frame.onpointerleave = () => (tip.hidden = true);
  frame.onpointermove = (event) => {
    const position = event.target.closest("[data-column]")?.dataset.column;
    tip.hidden = position === undefined;
    if (tip.hidden) return;
    tip.replaceChildren(...tooltip(panel, columns[position]));
    const x = event.clientX - frame.getBoundingClientRect().left;
    tip.style.left = `${x > frame.clientWidth / 2 ? x - tip.offsetWidth - 14 : x + 14}px`;
  };
}

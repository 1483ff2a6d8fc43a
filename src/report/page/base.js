// The data, and what every part of the page uses. A model's names only ever become text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const { groups, profile, check } = data;

for (const group of groups) {
  group.label = `${group.id} · ${group.name}`;
  group.verdict = check?.verdicts[group.id];
  group.neighbours = [];
}
for (const row of profile?.kernels ?? []) {
  if (row.group !== null) groups[row.group].row = row;
}
for (const group of groups) {
  for (const [links, forth, back] of [
    [group.producers, "reads", "is read by"],
    [group.siblings, "shares a value with", "shares a value with"],
  ]) {
    for (const [id, reason] of links) {
      group.neighbours.push({ other: groups[id], relation: forth, reason });
      groups[id].neighbours.push({ other: group, relation: back, reason });
    }
  }
}

const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (text) => html("p", { class: "note" }, text);
const figure = (value, caption, tone = "") =>
  html("div", { class: "figure" }, html("b", { class: tone }, `${value}`), note(caption));

/** The selection is kept in the URL, so that Back works and a link can name a kernel. */
const addressOf = (group) => `#group=${group.id}`;
const linkTo = (group) => html("a", { href: addressOf(group) }, group.label);

/** For each group, the elements that light up while it is selected. */
const marks = groups.map(() => []);
function mark(element, ...ids) {
  for (const id of ids) marks[id]?.push(element);
  return element;
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; ++unit) value /= step;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}

const asTime = (seconds) => scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);
const asBytes = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const asShare = (share) => `${(100 * share).toFixed(1)}%`;
const asRate = (giga) => (giga > 0 ? String(Number(giga.toPrecision(3))) : "–");

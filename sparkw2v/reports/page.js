"use strict";

const AT_ONCE = 14;
const USUAL_FLOOR = 10; // the vector of a rarer word is mostly noise

const words = JSON.parse(element("words").textContent);
// With labels, `names` are those and `ids` are the tokens. Without, there are no `ids`.
const { names, ids, counts, size, noun } = words;
const vectors = decodeVectors(words.vectors);
const searchable = names.map((name, row) => [name, ids?.[row] ?? name].map(folded));
const map = new WordMap(words);
// The slider's stops. Rows are in order of falling count.
const floors = [...Array(60).keys()].map((n) => [1, 2, 5][n % 3] * 10 ** Math.floor(n / 3)).filter((floor) => floor <= counts?.[0]);
let shown, shownBefore; // each is a call that shows it again

function decodeVectors(base64) {
  const text = atob(base64);
  const values = new Float32Array(text.length / 2);
  for (let i = 0; i < values.length; i++) {
    values[i] = ((text.charCodeAt(2 * i + 1) << 24 >> 16) | text.charCodeAt(2 * i)) / 32767;
  }
  return values;
}

function nearest(query) {
  const found = names.map((_, row) => {
    let cosine = 0;
    for (let i = 0; i < size; i++) cosine += vectors[query * size + i] * vectors[row * size + i];
    return { row, cosine };
  });
  return found.filter(({ row }) => row !== query && !(counts?.[row] < floor())).sort((a, b) => b.cosine - a.cosine);
}

const floor = () => floors[element("floor")?.value];

const described = (row) => `“${names[row]}”` + (ids && ids[row] !== names[row] ? ` (${ids[row]})` : "");

function resultItem({ row, cosine }) {
  const button = make("button", { onclick: () => choose(row), title: described(row) });
  button.append(make("span", { className: "word", textContent: names[row] }));
  if (counts) button.append(make("span", { className: "count", textContent: `${formatted(counts[row])}×` }));
  const figure = cosine?.toFixed(3) ?? ids?.[row];
  if (figure !== undefined) button.append(make("span", { className: "cosine", textContent: figure }));
  button.style.setProperty("--share", `${100 * Math.max(cosine ?? 0, 0)}%`);
  const item = make("li");
  item.append(button);
  return item;
}

// Lists the first results, and has the button list more.
function list(results, count) {
  element("results").replaceChildren(...results.slice(0, count).map(resultItem));
  Object.assign(element("more"), {
    hidden: results.length <= count,
    textContent: results.length <= 8 * count ? `Show all ${formatted(results.length)}` : "Show more",
    onclick: () => list(results, results.length <= 8 * count ? Infinity : 4 * count),
  });
}

function show(typed, status, results, chosen) {
  if (element("query").value !== typed) element("query").value = typed;
  element("status").textContent = status;
  list(results, AT_ONCE);
  element("results").scrollTop = 0;
  return map.highlight(chosen, chosen === undefined ? [] : results.slice(0, AT_ONCE).map((result) => result.row));
}

function remember(call) {
  [shownBefore, shown] = [shown, call];
  return call();
}

function showNeighbours(row, typed) {
  const results = nearest(row);
  let status = `Nearest to ${described(row)}`;
  if (counts) status += `, seen ${counts[row] === 1 ? "once" : `${formatted(counts[row])} times`}`;
  if (!results.length) status = `There is no other ${noun}${names.length > 1 ? " that is seen so often" : ""}`;
  if (!map.has(row)) status += `. It is not on the map, which has only the first ${formatted(words.x.length)}.`;
  return show(typed, status, results, row);
}

const choose = (row, typed = names[row]) => remember(() => showNeighbours(row, typed));

function showFloor() {
  const rarer = counts.filter((count) => count < floor()).length;
  const times = floor() === 1 ? "once" : `${formatted(floor())} times`;
  element("least").textContent = `Seen at least ${times}` + (rarer ? `, which leaves out ${formatted(rarer)}` : "");
}

function search() {
  const typed = element("query").value;
  const wanted = folded(typed);
  const rowsWhere = (test) => [...names.keys()].filter(test);
  const spelled = (text) => rowsWhere((row) => names[row] === text || ids?.[row] === text);
  const alike = rowsWhere((row) => searchable[row].includes(wanted));
  const same = [typed, typed.trim(), typed.trim().normalize()].map(spelled).find((rows) => rows.length) ?? alike;
  if (same.length === 1) return choose(same[0], typed);
  if (!wanted) return remember(() => show(typed, "", []));
  const starting = rowsWhere((row) => searchable[row].some((text) => text.startsWith(wanted)));
  const parts = wanted.split(/\s+/);
  const holding = rowsWhere((row) => parts.every((part) => searchable[row][0].includes(part)));
  const offered = [...new Set([...same, ...starting, ...holding])].map((row) => ({ row }));
  let status = `“${typed}” is not among them. “sparkw2v similar” searches the whole model.`;
  if (offered.length === 1) status = `1 ${noun} matches “${typed}”:`;
  if (offered.length > 1) status = `${formatted(offered.length)} ${noun}s match “${typed}”. Pick one:`;
  return remember(() => show(typed, status, offered));
}

function startFloor() {
  const usual = Math.min(USUAL_FLOOR, counts[Math.floor(counts.length / 2)]);
  Object.assign(element("floor"), { max: floors.length - 1, value: floors.findLastIndex((floor) => floor <= usual) });
  element("floor").addEventListener("input", () => {
    showFloor();
    shown();
  });
  showFloor();
}

async function start() {
  await Promise.all([map.draw((row) => choose(row), () => remember(shownBefore)), drawCharts()]);
  element("query").addEventListener("input", search);
  if (counts) startFloor();
  await choose(Math.floor(words.x.length / 2)); // the most frequent words have dull neighbours
  document.body.dataset.ready = "";
}

start();

"use strict";

// Each word's main topics, as pairs of a topic's number and its percentage of the word's tokens.
const { names, homes, isWhole } = JSON.parse(element("words").textContent);
// A phrase is found whether it is typed with spaces or with underscores.
const spelled = (text) => folded(text).replace(/[\s_]+/g, " ");
const searchable = names.map(spelled);
const topics = [...document.querySelectorAll(".topics section")].map((section) => ({
  section,
  number: Number(section.dataset.number),
  listed: [...section.querySelectorAll(".word")].map((word) => spelled(word.textContent)),
}));

function lookUp(typed) {
  const wanted = spelled(typed);
  const row = [names.indexOf(typed), searchable.indexOf(wanted)].find((at) => at >= 0);
  const own = homes[row] ?? [];
  const found = topics.filter((topic) => own.some(([number]) => number === topic.number) || topic.listed.includes(wanted));
  const where = isWhole ? "in the vocabulary" : `among the ${formatted(names.length)} most frequent words`;
  let line = found.length || row !== undefined ? "" : `“${typed}” is not ${where}: it is rare, or a stop word.`;
  if (own.length) line = `“${names[row]}” is mostly in ${own.map(([number, share]) => `topic ${number} (${share}%)`).join(", ")}.`;
  return { found, line };
}

// The topics that have all the known words or, if there are none, those that have any.
function topicsOf(words) {
  const known = words.filter(({ found }) => found.length);
  const withAny = topics.filter((topic) => known.some(({ found }) => found.includes(topic)));
  const withAll = withAny.filter((topic) => known.every(({ found }) => found.includes(topic)));
  return withAll.length ? withAll : withAny;
}

function offerCompletions(typed) {
  const [, before, last] = typed.match(/^(.*?)(\S*)$/s);
  const start = spelled(last);
  const offered = start ? names.filter((_, row) => searchable[row].startsWith(start) && searchable[row] !== start) : [];
  element("completions").replaceChildren(...offered.slice(0, 8).map((name) => make("option", { value: before + name })));
}

function filterTopics() {
  const typed = element("query").value.trim();
  const whole = lookUp(typed);
  const words = whole.found.length ? [whole] : [...new Set(typed.split(/[\s,]+/))].filter(Boolean).map(lookUp);
  const shown = typed ? topicsOf(words) : topics;
  for (const topic of topics) topic.section.hidden = !shown.includes(topic);
  const lines = [`${formatted(shown.length)} of ${formatted(topics.length)} topics.`, ...words.map(({ line }) => line)];
  element("status").textContent = typed ? lines.filter(Boolean).join("\n") : "";
  offerCompletions(element("query").value);
}

element("query").addEventListener("input", filterTopics);
drawCharts().then(() => (document.body.dataset.ready = ""));

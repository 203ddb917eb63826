"use strict";

const LABEL_CHARACTERS = 40;
const INK = "#1c2433";
const COLOURS = [
  "#2f62c9", "#e07b28", "#1f9a7a", "#cf4560", "#8a5cc7",
  "#8c6a4a", "#d667b4", "#7b8799", "#9aa320", "#22a5c4",
];

// plotly reads tags, entities and $TeX$ in its labels.
const asLabel = (word) => word.replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function shortened(name) {
  const letters = [...name];
  return letters.slice(0, LABEL_CHARACTERS).join("") + (letters.length > LABEL_CHARACTERS ? "…" : "");
}

const ruler = make("canvas").getContext("2d");

function widthOf(text, size) {
  ruler.font = `${size}px ${FONT.family}`;
  return ruler.measureText(text).width;
}

function paddedRange(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const padding = 0.06 * (high - low) || 1;
  return [low - padding, high + padding];
}

// The first words in a plane, with one of them chosen and its neighbours ringed.
class WordMap {
  #chosen;
  #ringed = [];
  #labelled = [];

  constructor({ x, y, groups, names }) {
    Object.assign(this, { x, y, groups, names, box: element("map") });
  }

  // `onPick` gets the row that was clicked. `onUndo` takes that back, as a double-click began.
  async draw(onPick, onUndo) {
    const { x, y, box } = this;
    const points = {
      x, y,
      mode: "markers",
      marker: { size: 6, opacity: 0.55, color: this.groups.map((group) => COLOURS[group]) },
    };
    const overlay = { x: [], y: [] };
    const rings = { ...overlay, mode: "markers", marker: { size: 11, symbol: "circle-open", color: INK } };
    const labels = { ...overlay, mode: "text", textfont: { color: INK } };
    const star = { ...overlay, mode: "markers", marker: { size: 13, color: INK } };
    await Plotly.newPlot(box, [points, rings, labels, star], {
      font: FONT,
      margin: { l: 0, r: 0, t: 0, b: 0 },
      showlegend: false,
      hovermode: false,
      xaxis: { visible: false, range: paddedRange(x) },
      yaxis: { visible: false, range: paddedRange(y) },
    }, { ...CONFIG, responsive: true, doubleClick: false });
    box.on("plotly_relayout", () => this.#label());
    element("reset").addEventListener("click", () => this.showAll());
    element("zoom").addEventListener("click", () => this.#centre(this.#chosen, 0.5));
    this.#listenForClicks(onPick, onUndo);
    this.#listenForHovering();
  }

  has(row) {
    return row < this.x.length;
  }

  showAll() {
    return Plotly.relayout(this.box, { "xaxis.range": paddedRange(this.x), "yaxis.range": paddedRange(this.y) });
  }

  // Marks a row and its neighbours, and moves a zoomed view to it if need be.
  highlight(chosen, neighbours) {
    this.#chosen = this.has(chosen) ? chosen : undefined;
    this.#ringed = neighbours.filter((row) => this.has(row));
    if (this.#chosen === undefined || this.#place(chosen)) return this.#label();
    return this.#centre(chosen, 1);
  }

  // Scales the view, about a row if one is given.
  #centre(row, scale) {
    const around = (values, { range: [low, high] }) => {
      const [centre, half] = [values[row] ?? (low + high) / 2, (scale * (high - low)) / 2];
      return [centre - half, centre + half];
    };
    const { xaxis, yaxis } = this.box.layout;
    return Plotly.relayout(this.box, { "xaxis.range": around(this.x, xaxis), "yaxis.range": around(this.y, yaxis) });
  }

  // A row's pixels from the map's top left, if it is in view.
  #place(row) {
    const { layout, clientWidth, clientHeight } = this.box;
    const along = (value, { range: [low, high] }) => (value - low) / (high - low);
    const [across, up] = [along(this.x[row], layout.xaxis), along(this.y[row], layout.yaxis)];
    if (across >= 0 && across <= 1 && up >= 0 && up <= 1) return [across * clientWidth, (1 - up) * clientHeight];
  }

  // Labels as many words as fit in the present view: the highlighted first, then by frequency.
  #label() {
    const chosen = this.#chosen === undefined ? [] : [this.#chosen];
    const boxes = [];
    for (const row of new Set([...chosen, ...this.#ringed, ...this.x.keys()])) {
      const place = this.#place(row);
      if (!place) continue;
      const text = shortened(this.names[row]);
      const isChosen = row === this.#chosen;
      const half = widthOf(text, isChosen ? 13 : FONT.size) / 2 + (isChosen ? 9 : 6);
      const lean = (place[0] < half) - (place[0] > this.box.clientWidth - half); // away from an edge
      const [x, y] = [place[0] + lean * half, place[1] - (isChosen ? 10 : 0)];
      if (!isChosen && (x < half || x > this.box.clientWidth - half)) continue;
      if (boxes.every((box) => Math.abs(box.x - x) > box.half + half || Math.abs(box.y - y) > (box.isChosen ? 21 : 17))) {
        boxes.push({ row, text, x, y, half, lean, isChosen });
      }
    }
    const plain = boxes.filter((box) => !box.isChosen);
    this.#labelled = plain.map((box) => box.row);
    const places = (values) => [this.#ringed, this.#labelled, chosen].map((rows) => rows.map((row) => values[row]));
    const text = [[], plain.map((box) => asLabel(box.text)), []];
    const textposition = [[], plain.map((box) => ["top left", "top center", "top right"][box.lean + 1]), []];
    const annotations = boxes.filter((box) => box.isChosen).map((box) => ({
      x: this.x[box.row], y: this.y[box.row], text: asLabel(box.text), showarrow: false,
      xanchor: ["right", "center", "left"][box.lean + 1], yanchor: "bottom", yshift: 9,
      bgcolor: INK, borderpad: 3, font: { size: 13, color: "#fff" },
    }));
    const [low, high] = this.box.layout.xaxis.range;
    const [[left, right], [bottom, top]] = [paddedRange(this.x), paddedRange(this.y)];
    element("reset").disabled = String([low, high, ...this.box.layout.yaxis.range]) === String([left, right, bottom, top]);
    return Plotly.update(this.box, { x: places(this.x), y: places(this.y), text, textposition }, { annotations }, [1, 2, 3]);
  }

  // The word whose label is under the pointer, or else the nearest dot within reach.
  #rowAt({ clientX, clientY }) {
    const isUnder = (shape) => {
      const { left, right, top, bottom } = shape.getBoundingClientRect();
      return clientX >= left && clientX <= right && clientY >= top && clientY <= bottom;
    };
    if ([...this.box.querySelectorAll(".annotation")].some(isUnder)) return this.#chosen;
    const label = [...this.box.querySelectorAll(".textpoint text")].findIndex(isUnder);
    if (label >= 0) return this.#labelled[label];
    const { left, top } = this.box.getBoundingClientRect();
    const distances = this.x.map((_, row) => {
      const [x, y] = this.#place(row) ?? [Infinity, Infinity];
      return Math.hypot(left + x - clientX, top + y - clientY);
    });
    const least = Math.min(...distances);
    return least <= 20 ? distances.indexOf(least) : undefined;
  }

  // Names what a click would pick. plotly's own tooltip knows only dots, and so often names another.
  #listenForHovering() {
    const tip = element("tip");
    const hide = () => (tip.hidden = true);
    this.box.addEventListener("pointermove", (event) => {
      const row = event.buttons ? undefined : this.#rowAt(event);
      tip.hidden = row === undefined;
      if (tip.hidden) return;
      const [x, y] = this.#place(row);
      tip.textContent = this.names[row];
      const left = Math.max(Math.min(x - tip.offsetWidth / 2, this.box.clientWidth - tip.offsetWidth), 0);
      tip.style.translate = `${left}px ${y + 8}px`;
    });
    this.box.addEventListener("pointerleave", hide);
    this.box.addEventListener("pointerdown", hide, true);
  }

  // plotly's own clicks know only dots, and count the first of a double-click too.
  #listenForClicks(onPick, onUndo) {
    let pressed, hasPicked = false, lastRelease = { timeStamp: -Infinity };
    const isNear = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) < 8;
    this.box.addEventListener("pointerdown", (event) => (pressed = event.button === 0 && event), true);
    addEventListener("pointerup", (event) => {
      const isClick = pressed && isNear(pressed, event);
      pressed = false;
      if (!isClick) return;
      if (event.timeStamp - lastRelease.timeStamp < 500 && isNear(lastRelease, event)) {
        if (hasPicked) onUndo();
        hasPicked = false;
        this.showAll();
      } else {
        const row = this.#rowAt(event);
        hasPicked = row !== undefined;
        if (hasPicked) onPick(row);
      }
      lastRelease = event;
    }, true);
  }
}

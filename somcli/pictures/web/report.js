// The map is drawn by finding the node under each pixel, which serves every topology, the
// hover and a turning sphere alike. Names from the data only ever go into textContent.
"use strict";

const element = (id) => document.getElementById(id);
const ARRAYS = {
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array,
  float32: Float32Array, float64: Float64Array,
};
const data = JSON.parse(element("data").textContent, (key, value) => {
  if (typeof value?.base64 !== "string") return value;
  const text = atob(value.base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[value.type](bytes.buffer);
});

const count = data.hits.length;
const lastFrame = data.replay.captions.length - 1;
const state = { frame: lastFrame, spin: 0, tilt: 0.3, timer: null };
const VIRIDIS = ["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725"];
const EMPTY = [232, 232, 232];
const MOST_IN_TOOLTIP = 24, MOST_IN_LEGEND = 40, LEVELS = 65535;

const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const figure = (value) => Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(4)));
const level = ({ low, high, levels }, item, axis) =>
  low[axis] + (high[axis] - low[axis]) * levels[item * low.length + axis] / LEVELS;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function fillTable(table, rows) {
  table.replaceChildren();
  for (const [name, value] of rows) {
    const row = add(table, "tr");
    add(row, "th", name);
    add(row, "td", value);
  }
}

// Surfaces: each has a size, and gives the node at a point of it, or -1.

function sheet() {
  const [rows, cols] = data.shape;
  if (data.topology === "rectangular") {
    return { width: cols, height: rows, nodeAt: (x, y) => Math.floor(y) * cols + Math.floor(x) };
  }
  const step = Math.sqrt(3) / 2, corner = 1 / Math.sqrt(3);
  const nodeAt = (x, y) => {
    const above = Math.floor((y - corner) / step);
    for (let row = Math.max(above, 0); row <= Math.min(above + 1, rows - 1); row++) {
      const along = x - (row % 2) / 2, col = Math.floor(along);
      const inside = Math.abs(along - col - 0.5) / 2 + Math.abs(y - corner - row * step) * step <= 0.5;
      if (inside && col >= 0 && col < cols) return row * cols + col;
    }
    return -1;
  };
  return { width: cols + 0.5, height: (rows - 1) * step + 2 * corner, nodeAt };
}

function line() {
  return { width: count, height: Math.max(1, count / 8), nodeAt: (x) => Math.floor(x) };
}

function ring() {
  const nodeAt = (x, y) => {
    const radius = Math.hypot(x - 1, y - 1), turns = Math.atan2(1 - y, x - 1) / (2 * Math.PI);
    return radius > 0.68 && radius < 1 ? Math.round((turns + 1) * count) % count : -1;
  };
  return { width: 2, height: 2, nodeAt };
}

function sphere() {
  const beside = Array.from({ length: count }, () => []), at = data.positions;
  for (let e = 0; e < data.edges.length; e += 2) {
    beside[data.edges[e]].push(data.edges[e + 1]);
    beside[data.edges[e + 1]].push(data.edges[e]);
  }
  let node = 0, sinTilt, cosTilt, sinSpin, cosSpin;
  const turn = () => {
    [sinTilt, cosTilt] = [Math.sin(state.tilt), Math.cos(state.tilt)];
    [sinSpin, cosSpin] = [Math.sin(state.spin), Math.cos(state.spin)];
  };
  const nodeAt = (right, down) => {
    const east = right - 1, up = 1 - down, depth = Math.sqrt(1 - east * east - up * up);
    if (!(depth >= 0)) return -1;
    const front = depth * cosTilt - up * sinTilt, z = depth * sinTilt + up * cosTilt;
    const x = front * cosSpin - east * sinSpin, y = front * sinSpin + east * cosSpin;
    // On a Delaunay triangulation, walking to ever nearer neighbours ends at the nearest node.
    let best = at[3 * node] * x + at[3 * node + 1] * y + at[3 * node + 2] * z;
    for (let from = -1; from !== node;) {
      from = node;
      for (const other of beside[from]) {
        const nearness = at[3 * other] * x + at[3 * other + 1] * y + at[3 * other + 2] * z;
        if (nearness > best) { best = nearness; node = other; }
      }
    }
    return node;
  };
  return { width: 2, height: 2, nodeAt, turn };
}

const surface = ({ line, ring, sphere }[data.topology] ?? sheet)();

// Layers: each gives a node's colour, and draws its legend.

function measured(name, valueOf) {
  const stops = VIRIDIS.map(rgb);
  return { name, open(legend) {
    const values = Array.from({ length: count }, (_, node) => valueOf(node));
    const known = values.filter(Number.isFinite);
    const low = known.reduce((a, b) => Math.min(a, b), Infinity);
    const high = known.reduce((a, b) => Math.max(a, b), -Infinity);
    if (known.length) {
      add(legend, "span", figure(low));
      add(legend, "span", "", "ramp").style.background = `linear-gradient(to right, ${VIRIDIS})`;
      add(legend, "span", figure(high));
    }
    return (node) => {
      if (!Number.isFinite(values[node])) return EMPTY;
      const place = (values[node] - low) / (high - low || 1) * (stops.length - 1);
      const stop = Math.min(Math.floor(place), stops.length - 2);
      return stops[stop].map((start, c) => start + (stops[stop + 1][c] - start) * (place - stop));
    };
  } };
}

function grouped(name, groupOf, nameOf) {
  const colourOf = (group) => data.palette[group % data.palette.length];
  return { name, groupOf, open(legend) {
    const groups = new Set(Array.from({ length: count }, (_, node) => groupOf(node)));
    for (const group of [...groups].filter((g) => g >= 0).sort((a, b) => a - b).slice(0, MOST_IN_LEGEND)) {
      add(legend, "span", "", "swatch").style.background = colourOf(group);
      add(legend, "span", nameOf(group));
    }
    return (node) => groupOf(node) < 0 ? EMPTY : rgb(colourOf(groupOf(node)));
  } };
}

const colours = { name: "Colours", open(legend) {
  const keys = data.replay.colourNames.map((name, c) => `${["red", "green", "blue"][c]}: ${name}`);
  add(legend, "span", keys.join(", "));
  return (node) => data.replay.colours.subarray(3 * (state.frame * count + node)).subarray(0, 3);
} };

const perNode = data.labels ? data.labels.leading.length / count : 0;
const majority = (node) => data.labels.counts[node * perNode] ? data.labels.leading[node * perNode] : -1;
const layers = [
  measured("U-matrix", (node) => data.umatrix[node]),
  measured("Hits", (node) => data.hits[node] || NaN),
  colours,
  data.labels && grouped(`Label: ${data.labels.column}`, majority, (g) => data.labels.classes[g]),
  data.clusters && grouped("Clusters", (node) => data.clusters[node], String),
  data.target && measured(`Estimate: ${data.target.column}`, (node) => data.target.mean[node]),
  ...data.features.map((name, k) => measured(name, (node) => level(data.weights, node, k))),
].filter(Boolean);

// Drawing

const map = element("map"), owners = { nodes: null };

function findOwners() {
  const side = surface.turn ? 760 : 1400, zoom = side / Math.max(surface.width, surface.height);
  map.width = Math.ceil(surface.width * zoom);
  map.height = Math.ceil(surface.height * zoom);
  const { width, height } = map;
  map.style.maxWidth = `${Math.min(800, 600 * width / height)}px`;
  surface.turn?.();
  owners.nodes = new Int32Array(width * height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      owners.nodes[y * width + x] =
        surface.nodeAt((x + 0.5) / width * surface.width, (y + 0.5) / height * surface.height);
    }
  }
}

function drawMap() {
  const layer = layers[element("layer").value], { width, height } = map, { nodes } = owners;
  element("legend").replaceChildren();
  const colourOf = layer.open(element("legend")), bytes = new Uint8ClampedArray(4 * count).fill(255);
  for (let node = 0; node < count; node++) bytes.set(colourOf(node), 4 * node);
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer), ofNode = new Uint32Array(bytes.buffer);
  const parts = (a, b) => b >= 0 && a !== b && layer.groupOf(a) !== layer.groupOf(b);
  for (let i = 0; i < nodes.length; i++) {
    const node = nodes[i];
    if (node < 0) continue;
    const onBorder = layer.groupOf && ((i % width > 1 && parts(node, nodes[i - 2])) || parts(node, nodes[i - 2 * width]));
    pixels[i] = onBorder ? 0xff202020 : ofNode[node];
  }
  map.getContext("2d").putImageData(image, 0, 0);
}

function drawMesh() {
  const canvas = element("mesh"), pen = canvas.getContext("2d"), { levels } = data.replay.mesh;
  const margin = 20, zoom = (canvas.width - 2 * margin) / LEVELS;
  const place = (node) => {
    const at = 2 * (state.frame * count + node);
    return [margin + levels[at] * zoom, canvas.height - margin - levels[at + 1] * zoom];
  };
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.strokeStyle = data.palette[0];
  pen.lineWidth = Math.max(0.3, Math.min(2.5, 50 / Math.sqrt(data.edges.length)));
  for (let e = 0; e < data.edges.length; e += 2) {
    pen.beginPath(); // many short paths draw far faster than one long one
    pen.moveTo(...place(data.edges[e]));
    pen.lineTo(...place(data.edges[e + 1]));
    pen.stroke();
  }
}

function drawCurve() {
  const canvas = element("curve"), pen = canvas.getContext("2d");
  const { epoch = [], quantization_error: error } = data.history;
  canvas.hidden = element("curve-title").hidden = epoch.length < 2;
  if (canvas.hidden) return;
  const [low, high, first, last] = [Math.min(...error), Math.max(...error), epoch[0], epoch.at(-1)];
  const [left, right, top, bottom] = [120, canvas.width - 30, 30, canvas.height - 50];
  Object.assign(pen, { font: "22px system-ui", fillStyle: "#5a646e", strokeStyle: data.palette[0], lineWidth: 3, textAlign: "right" });
  pen.fillText(figure(high), left - 14, top + 8);
  pen.fillText(figure(low), left - 14, bottom + 8);
  pen.fillText(figure(first), left + 8, bottom + 38);
  pen.fillText(figure(last), right + 8, bottom + 38);
  epoch.forEach((at, i) => pen.lineTo(
    left + (at - first) / (last - first) * (right - left),
    bottom - (error[i] - low) / (high - low || 1) * (bottom - top)));
  pen.stroke();
}

// Hovering and turning

function describe(node) {
  const rows = [["Node", String(node)]], [x, y, z] = data.positions.subarray(3 * node);
  if (data.shape.length === 2) rows.push(["Row, column", `${Math.floor(node / data.shape[1])}, ${node % data.shape[1]}`]);
  if (surface.turn) rows.push(["Latitude, longitude", [Math.asin(z), Math.atan2(y, x)].map((a) => (a * 180 / Math.PI).toFixed(1)).join(", ")]);
  rows.push(["Hits", String(data.hits[node])], ["U-matrix", figure(data.umatrix[node])]);
  if (data.clusters) rows.push(["Cluster", String(data.clusters[node])]);
  for (let at = node * perNode; at < (node + 1) * perNode && data.labels.counts[at]; at++) {
    rows.push([data.labels.column, `${data.labels.classes[data.labels.leading[at]]} (${data.labels.counts[at]})`]);
  }
  if (Number.isFinite(data.target?.mean[node])) rows.push([data.target.column, figure(data.target.mean[node])]);
  const chosen = element("layer").value - (layers.length - data.features.length);
  data.features.forEach((name, k) => {
    if (k < MOST_IN_TOOLTIP || k === chosen) rows.push([name, figure(level(data.weights, node, k))]);
  });
  if (data.featureCount > MOST_IN_TOOLTIP) rows.push(["…", `${data.featureCount} features in all`]);
  return rows;
}

function hover(event) {
  const box = map.getBoundingClientRect(), tooltip = element("tooltip");
  const x = Math.floor((event.clientX - box.left) / box.width * map.width);
  const y = Math.floor((event.clientY - box.top) / box.height * map.height);
  const node = owners.nodes[y * map.width + x] ?? -1;
  tooltip.hidden = node < 0;
  if (tooltip.hidden) return;
  fillTable(tooltip, describe(node));
  tooltip.style.left = `${Math.min(event.clientX + 16, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${Math.max(0, Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 4))}px`;
}

let pointer = null;
map.onpointerdown = (event) => { pointer = event; };
map.onpointerleave = () => { element("tooltip").hidden = true; };
map.onpointermove = (event) => {
  if (surface.turn && event.buttons && pointer) {
    const perPixel = 2 / map.clientWidth;
    state.spin -= (event.clientX - pointer.clientX) * perPixel;
    state.tilt = Math.max(-1.57, Math.min(1.57, state.tilt + (event.clientY - pointer.clientY) * perPixel));
    pointer = event;
    findOwners();
    drawMap();
  }
  hover(event);
};

// The replay

function showFrame(frame) {
  element("slider").value = state.frame = frame;
  element("caption").textContent = data.replay.captions[frame];
  drawMap();
  drawMesh();
}

function replayTo(frame) {
  element("layer").value = layers.indexOf(colours); // the layer that follows the training
  showFrame(frame);
}

function stop() {
  clearInterval(state.timer);
}

element("start").onclick = () => {
  stop();
  replayTo(state.frame === lastFrame ? 0 : state.frame);
  const pause = Math.max(40, Math.min(400, 6000 / lastFrame));
  state.timer = setInterval(() => state.frame < lastFrame ? replayTo(state.frame + 1) : stop(), pause);
};
element("stop").onclick = stop;
element("reset").onclick = () => { stop(); replayTo(0); };
element("slider").oninput = (event) => { stop(); replayTo(Number(event.target.value)); };
element("layer").onchange = () => { stop(); showFrame(lastFrame); };

document.title = element("title").textContent = data.title;
element("config").textContent = data.config;
element("mesh-axes").textContent = `Across: ${data.replay.meshNames[0]}. Up: ${data.replay.meshNames[1]}.`;
element("hint").textContent = (surface.turn ? "Drag to turn; hover" : "Hover") + " over a node for its values." +
  (data.featureCount > data.features.length ? ` The first ${data.features.length} of ${data.featureCount} features are included.` : "");
element("slider").max = lastFrame;
element(lastFrame ? "replay" : "no-replay").hidden = false;
map.classList.toggle("globe", Boolean(surface.turn));
layers.forEach((layer, at) => { add(element("layer"), "option", layer.name).value = at; });
fillTable(element("summary"), Object.entries(data.summary));
findOwners();
showFrame(lastFrame);
drawCurve();

"use strict";
// Only what is in view is in the document, so a large graph scrolls like a small one.
// Names come from the model: they go into text nodes, and never into markup.

const byId = (id) => document.getElementById(id);
const { name, summary, notes, height, nodes, whole, folded } = JSON.parse(byId("data").textContent);
// A node has its place in the whole drawing. A box of the folded one has the facts of its first node.
nodes.forEach((node, at) => Object.assign(node, whole[at]));
const foldedBoxes = folded.map((it) => ({ ...nodes[it.first], ...it }));
const [view, graph] = [byId("view"), byId("graph")];
const MARGIN = 30;
// An arrow from another band is drawn only if it is this short, or if one of its ends is chosen.
const NEAR = 400;
const MAX_ROWS = 50;
const MAX_BARS = 160;

let [zoom, chosen, boxes, halfWidth, fullHeight] = [1, undefined, nodes, 0, 0];
const isChosen = (box) => !box.isFold && nodes[box.first] === chosen;

function setFolded(isFolded) {
  byId("fold").checked = isFolded;
  boxes = isFolded ? foldedBoxes : nodes;
  const farthest = (measure) => boxes.reduce((most, box) => Math.max(most, measure(box)), 0);
  halfWidth = farthest((it) => Math.abs(it.centre[0]) + it.width / 2) + 3 * MARGIN;
  fullHeight = farthest((it) => it.centre[1]) + height + 2 * MARGIN;
}

function element(tag, attributes, ...children) {
  const made = ["g", "rect", "text", "path"].includes(tag)
    ? document.createElementNS(graph.namespaceURI, tag)
    : document.createElement(tag);
  Object.entries(attributes).forEach(([key, value]) => made.setAttribute(key, value));
  made.append(...children);
  return made;
}

function button(text, onclick) {
  return Object.assign(element("button", {}, text), { onclick });
}

function magnitude(number) {
  const [unit, prefix] =
    [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"]].find(([unit]) => number >= unit) ?? [];
  return unit ? `${(number / unit).toFixed(1)} ${prefix}` : `${number} `;
}

const percent = (share) => `${Number((100 * share).toPrecision(2))}%`;

/** A curve that passes close to each point, and through the first and the last. */
function curve(points) {
  const bends = points.slice(1, -1).map(([x, y], at) => {
    const [nextX, nextY] = points[at + 2];
    return `Q${x},${y} ${(x + nextX) / 2},${(y + nextY) / 2}`;
  });
  return `M${points[0]} ${bends.join(" ")} L${points.at(-1)}`;
}

function edges(node, top, bottom) {
  return node.inputs.flatMap((index, at) => {
    const input = boxes[index];
    const [[fromX, fromY], [toX, toY]] = [input.centre, node.centre];
    const isLit = isChosen(input) || isChosen(node);
    let route = node.routes[at];
    if (toY < top || fromY > bottom || !(route.length || isLit || toY - fromY < NEAR)) {
      return [];
    }
    if (!route.length) {
      route = [[fromX, fromY], [fromX, fromY + height], [toX, toY - height], [toX, toY]];
    }
    return element("path", { class: isLit ? "edge chosen" : "edge", d: curve(route) });
  });
}

function box(node) {
  const { centre, width, label } = node;
  const classes = {
    node: true,
    end: !node.isOp,
    fold: node.isFold,
    heavy: !node.isFold && node.multiplyAdds,
    blocked: !node.isFold && node.blocked.length,
    chosen: isChosen(node),
  };
  const group = element(
    "g",
    { class: Object.keys(classes).filter((it) => classes[it]).join(" "), transform: `translate(${centre})` },
    element("rect", { x: -width / 2, y: -height / 2, width, height, rx: 6 }),
    element("text", { y: -3 }, label[0]),
    element("text", { y: 12 }, label[1]),
  );
  return Object.assign(group, { onclick: () => (node.isFold ? visitNext([nodes[node.first]]) : choose(nodes[node.first])) });
}

/** The width of the drawing on the screen, which is centred if it is narrower than the view. */
const extent = () => Math.max(2 * halfWidth * zoom, view.clientWidth);

function draw() {
  Object.assign(byId("extent").style, { width: `${extent()}px`, height: `${fullHeight * zoom}px` });
  const [width, depth] = [view.clientWidth, view.clientHeight];
  const [left, top] = [(view.scrollLeft - extent() / 2) / zoom, view.scrollTop / zoom - MARGIN];
  const bottom = top + depth / zoom;
  Object.assign(graph.style, { width: `${width}px`, height: `${depth}px` });
  graph.setAttribute("viewBox", `${left} ${top} ${width / zoom} ${depth / zoom}`);
  const inView = boxes.filter(({ centre: [, y] }) => y > top - height && y < bottom + height);
  graph.replaceChildren(...boxes.flatMap((it) => edges(it, top, bottom)), ...inView.map(box));
}

function centreOn([x, y]) {
  draw();
  view.scrollTo(extent() / 2 + x * zoom - view.clientWidth / 2, (y + MARGIN) * zoom - view.clientHeight / 2);
  draw();
}

function scale(factor) {
  const x = (view.scrollLeft + view.clientWidth / 2 - extent() / 2) / zoom;
  const y = (view.scrollTop + view.clientHeight / 2) / zoom - MARGIN;
  zoom = Math.min(2, Math.max(0.1, zoom * factor));
  centreOn([x, y]);
}

function choose(node) {
  chosen = node;
  const inputs = node.inputs.map((it) => nodes[it]);
  const facts = [
    ["Layer", node.isOp && node.layer],
    ["Result", node.type],
    ["Inputs", inputs.length && element("span", {}, ...inputs.flatMap((it) => [link(it.label[0], [it]), " "]))],
    ["Weights", node.bytes && `${magnitude(node.bytes)}B`],
    ["Multiply-adds", node.multiplyAdds && magnitude(node.multiplyAdds)],
    ["Own error", node.error && percent(node.error)],
    ["Outside the fast path", node.slow],
    ["Lines", node.lines.join(", ")],
    ["From", node.origin.join("\n")],
    ["Rules", node.rules.join(", ")],
    ["Nearly fired", node.blocked.map((it) => `${it.rule}: ${it.reason}`).join("\n")],
  ];
  const rows = facts.flatMap(([term, it]) => (it ? [element("dt", {}, term), element("dd", {}, it)] : []));
  byId("details").replaceChildren(element("h2", {}, node.label[0]), element("dl", {}, ...rows));
  draw();
}

/** Goes to the one of `some` that comes after the chosen node, and unfolds the graph if that hides it. */
function visitNext(some) {
  const next = some[(some.indexOf(chosen) + 1) % some.length];
  if (next) {
    choose(next);
    const box = boxes.find(isChosen);
    if (!box) {
      setFolded(false);
    }
    centreOn((box ?? next).centre);
  }
}

function link(text, some) {
  return button(text, () => visitNext(some));
}

function groupBy(keysOf) {
  const groups = new Map();
  for (const node of nodes.filter((it) => it.isOp)) {
    keysOf(node).forEach((key) => (groups.get(key) ?? groups.set(key, []).get(key)).push(node));
  }
  return [...groups];
}

/** A row for each group, with a bar for each column. A click on a heading sorts by its column. */
function table(id, title, groups, columns, order = columns[0], limit = MAX_ROWS) {
  const rows = groups.map(([text, some]) => ({ text, some, values: columns.map((it) => it.measure(some)) }));
  rows.sort((a, b) => b.values[columns.indexOf(order)] - a.values[columns.indexOf(order)]);
  const most = columns.map((_, at) => rows.reduce((most, row) => Math.max(most, row.values[at]), 0));
  const heading = (column) => {
    const sort = button(column.title + (column === order ? " ↓" : ""), () => table(id, title, groups, columns, column, limit));
    return element("th", { class: "number" }, sort);
  };
  const cell = (value, at) =>
    element("td", { class: "number", style: `--share: ${(100 * value) / most[at] || 0}%` }, value ? columns[at].show(value) : "");
  const row = ({ text, some, values }) => element("tr", {}, element("td", {}, link(text, some)), ...values.map(cell));
  const more = () => table(id, title, groups, columns, order, 4 * limit);
  byId(id).replaceChildren(
    element("h2", {}, title),
    element("table", {}, element("tr", {}, element("th", {}), ...columns.map(heading)), ...rows.slice(0, limit).map(row)),
    rows.length > limit ? button(`${rows.length - limit} more…`, more) : "",
  );
}

/** The error of the quantized ops, in the order in which they run. A bar may be the worst of many. */
function chart() {
  const ops = nodes.filter((it) => it.error !== null);
  const [each, most] = [Math.ceil(ops.length / MAX_BARS), worst(ops)];
  const bar = (_, at) => {
    const node = ops.slice(at * each, (at + 1) * each).reduce((a, b) => (b.error > a.error ? b : a));
    const title = `${percent(node.error)}: ${node.label[0]} in ${node.layer}`;
    const made = element("button", { title, style: `--share: ${(100 * node.error) / most}%` });
    return Object.assign(made, { onclick: () => visitNext([node]) });
  };
  byId("errors").append(
    element("h2", {}, "Each op's own error, from input to output"),
    element("div", { class: "hint" }, percent(most)),
    element("div", { class: "chart" }, ...Array.from({ length: Math.ceil(ops.length / each) }, bar)),
  );
}

function matches() {
  const wanted = byId("search").value.trim().toLowerCase();
  const texts = (it) => [it.label[0], it.layer, ...it.origin, ...it.rules, ...it.blocked.map((it) => it.rule)];
  const isMatch = /^\d+$/.test(wanted)
    ? (it) => it.lines.includes(Number(wanted))
    : (it) => texts(it).some((text) => text.toLowerCase().includes(wanted));
  const found = wanted ? nodes.filter(isMatch) : [];
  byId("found").textContent = wanted && `${found.length} found`;
  return found;
}

document.title = byId("name").textContent = name;
byId("summary").textContent = summary;
byId("details").append(element("p", { class: "hint" }, "Click an op to see where it came from. Blue ops multiply; at orange ones a rule nearly fired."));
if (notes.length) {
  byId("notes").append(element("h2", {}, "Messages"), ...notes.map((it) => element("p", {}, it)));
}
const sum = (key) => (some) => some.reduce((total, node) => total + node[key], 0);
const count = { title: "Ops", measure: (some) => some.length, show: String };
const blocked = groupBy((node) => node.blocked.map((it) => `${it.rule}: ${it.reason}`));
if (blocked.length) {
  table("blocked", "Blocked rules", blocked, [count], count, MAX_ROWS / 5);
}
const slow = groupBy((node) => (node.slow ? [`${node.label[0]}: ${node.slow}`] : []));
if (slow.length) {
  table("slow", "Outside the fast path", slow, [count], count, MAX_ROWS / 5);
}
const hasErrors = nodes.some((it) => it.error);
const worst = (some) => some.reduce((most, node) => Math.max(most, node.error), 0);
if (hasErrors) {
  chart();
}
table("layers", "Layers", groupBy((node) => [node.layer]), [
  ...(hasErrors ? [{ title: "Own error", measure: worst, show: percent }] : []),
  { title: "Multiply-adds", measure: sum("multiplyAdds"), show: magnitude },
  { title: "Weights", measure: sum("bytes"), show: (bytes) => `${magnitude(bytes)}B` },
]);

byId("search").oninput = () => {
  chosen = undefined;
  visitNext(matches());
};
byId("search").onkeydown = (event) => event.key !== "Enter" || visitNext(matches());
byId("smaller").onclick = () => scale(1 / 1.5);
byId("larger").onclick = () => scale(1.5);
view.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const next = chosen && nodes[nodes.indexOf(chosen) + step];
  if (next) {
    event.preventDefault();
    visitNext([next]);
  }
};
byId("folding").hidden = !folded.length;
byId("fold").onchange = () => {
  setFolded(byId("fold").checked);
  centreOn((boxes.find(isChosen) ?? boxes[0]).centre);
};
setFolded(false);
view.onscroll = window.onresize = draw;
centreOn([nodes[0]?.centre[0] ?? 0, 0]);

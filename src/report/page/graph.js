// The groups of a run, from top to bottom. An edge that skips rows runs down a lane at the left.

const GRAPH = { width: 420, row: 62, box: 38, columns: 3, gap: 8, lane: 7, lanes: 8, widest: 250 };

/** The inputs come first, and each vertex after its sources. */
function makeVertices() {
  const inputs = data.inputs.map((port) => ({ port, sources: [] }));
  const outputs = data.outputs.map((port) => ({ port, sources: [] }));
  const boxes = groups.filter((group) => !group.prepares).map((group) => ({ group }));
  for (const box of boxes) {
    const producers = box.group.producers.map(([id]) => boxes[id]).filter(Boolean);
    box.sources = [...box.group.inputs.map((i) => inputs[i]), ...producers];
    for (const i of box.group.outputs) outputs[i].sources.push(box);
  }
  return [...inputs, ...boxes, ...outputs];
}

/** A vertex takes the first row with room below its sources. Inputs go by their reader. */
function arrangeInRows(vertices) {
  const rows = [];
  const place = (vertex, row) => {
    while (rows[row]?.length === GRAPH.columns) ++row;
    (rows[row] ??= []).push(vertex);
    vertex.row = row;
  };
  const below = (sources) => Math.max(0, greatest(sources.map((source) => source.row + 1)));
  const isPlaced = (vertex) => vertex.row !== undefined;
  for (const vertex of vertices.slice(data.inputs.length)) {
    const top = Math.max(0, below(vertex.sources.filter(isPlaced)) - 1);
    for (const input of vertex.sources) if (!isPlaced(input)) place(input, top);
    place(vertex, below(vertex.sources));
  }
  for (const unread of vertices) if (!isPlaced(unread)) place(unread, 0);
  return rows;
}

/** All the long edges from one vertex share a lane. Returns the lanes' total width. */
function assignLanes(vertices, rows) {
  for (const vertex of vertices) {
    for (const source of vertex.sources) source.reach = Math.max(source.reach ?? 0, vertex.row);
  }
  const busyUntil = [];
  for (const vertex of rows.flat().filter((vertex) => vertex.reach > vertex.row + 1)) {
    const free = busyUntil.findIndex((row) => row <= vertex.row);
    vertex.lane = free < 0 ? busyUntil.length : free;
    busyUntil[vertex.lane] = vertex.reach;
  }
  return Math.min(busyUntil.length, GRAPH.lanes) * GRAPH.lane + GRAPH.gap;
}

function edgePath(from, to, margin) {
  const [x0, y0, x1, y1] = [from.x, from.y + GRAPH.box, to.x, to.y];
  const bend = (GRAPH.row - GRAPH.box) / 2;
  const arrow = `M${x1 - 3} ${y1 - 4}l3 4l3 -4`;
  if (to.row === from.row + 1) {
    return `M${x0} ${y0}C${x0} ${y0 + bend} ${x1} ${y1 - bend} ${x1} ${y1}${arrow}`;
  }
  const lane = margin - GRAPH.gap - (from.lane % GRAPH.lanes) * GRAPH.lane;
  const toLane = `M${x0} ${y0}q0 7 -7 7H${lane + 7}q-7 0 -7 7`;
  return `${toLane}V${y1 - 17}q0 7 7 7H${x1 - 7}q7 0 7 7V${y1}${arrow}`;
}

function drawVertex({ group, port, x, y, width }, slowest) {
  const room = Math.floor((width - 22) / 6.3);
  const head = (text) => (text.length > room ? `${text.slice(0, room - 1)}…` : text);
  const tail = (text) => (text.length > room ? `…${text.slice(1 - room)}` : text);
  const parts = (first, second, tip, radius) => [
    svg("title", {}, tip),
    svg("rect", { width, height: GRAPH.box, rx: radius }),
    svg("text", { x: 12, y: 16 }, head(first)),
    svg("text", { x: 12, y: 30, class: "note" }, second),
  ];
  const transform = `translate(${x - width / 2} ${y})`;
  if (port) {
    return svg("g", { class: "port", transform }, parts(port.name, head(port.type), port.name, 16));
  }
  const { row, verdict } = group;
  const timing = row && `${asTime(row.seconds)} · ${asShare(row.share)}`;
  const caption = timing ?? tail(group.nodes[0] ?? "");
  const failed = verdict === "failed";
  group.box = svg(
    "a",
    { href: addressOf(group), class: failed ? "box failed" : "box", transform },
    parts(group.label, caption, [group.label, ...group.nodes].join("\n"), 6),
    verdict && verdict !== "unchecked" &&
      svg("text", { x: width - 16, y: 30, class: failed ? "bad" : "good" }, failed ? "✗" : "✓"),
  );
  if (row) group.box.style.setProperty("--share", `${Math.round((45 * row.share) / slowest)}%`);
  return mark(group.box, group.id);
}

function drawGraph() {
  const vertices = makeVertices();
  const rows = arrangeInRows(vertices);
  const margin = assignLanes(vertices, rows) + 2;
  for (const row of rows) {
    const pitch = Math.min((GRAPH.width - margin) / row.length, GRAPH.widest);
    row.forEach((vertex, column) => {
      vertex.width = pitch - GRAPH.gap;
      vertex.x = (margin + GRAPH.width) / 2 + (column - (row.length - 1) / 2) * pitch;
      vertex.y = 2 + vertex.row * GRAPH.row;
    });
  }
  const drawEdge = (from, to) => {
    const path = svg("path", { class: "edge", d: edgePath(from, to, margin) });
    return mark(path, from.group?.id, to.group?.id);
  };
  const edges = vertices.flatMap((to) => to.sources.map((from) => drawEdge(from, to)));
  const slowest = greatest(groups.map((group) => group.row?.share ?? 0));
  const viewBox = `0 0 ${GRAPH.width} ${rows.length * GRAPH.row}`;
  const boxes = vertices.map((vertex) => drawVertex(vertex, slowest));
  byId("graph").append(svg("svg", { viewBox }, svg("g", {}, edges), boxes));
}

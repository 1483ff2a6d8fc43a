// The roofline, the arena and the table of kernels.

const PLOT = { width: 520, left: 54, right: 510, top: 8 };

const gridLine = (x1, y1, x2, y2) => svg("line", { class: "grid", x1, y1, x2, y2 });
const tickLabel = (x, y, anchor, text) =>
  svg("text", { class: "note", x, y, "text-anchor": anchor }, text);
const level = (y, text) => [
  gridLine(PLOT.left, y, PLOT.right, y),
  tickLabel(PLOT.left - 6, y + 3, "end", text),
];

/** A log scale that maps the whole decades covering `values` onto `from`..`to`. */
function logScale(values, from, to) {
  const low = Math.floor(Math.log10(least(values)));
  const high = Math.max(Math.ceil(Math.log10(greatest(values))), low + 1);
  const scale = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  scale.ticks = Array.from({ length: high - low + 1 }, (_, i) => Number(`1e${low + i}`));
  return scale;
}

function drawRoofline() {
  if (!profile) return byId("roofline").append(note(`There is no profile: ${data.whyNoProfile}`));
  const [peak, cache, memory] = ["flops", "cache", "memory"].map((key) => data.roofs[key] / 1e9);
  const integers = Object.entries(data.roofs.integers).map(([name, rate]) => [name, rate / 1e9]);
  const highest = greatest([peak, ...integers.map(([, rate]) => rate)]);
  const rows = profile.kernels.filter((row) => row.gflops_per_second > 0);
  const intensity = (row) => row.flops / row.bytes;
  const bottom = 222;
  const ridges = [peak / cache / 4, (4 * highest) / memory];
  const x = logScale([...ridges, ...rows.map(intensity)], PLOT.left, PLOT.right);
  const start = x.ticks[0];
  const rates = rows.map((row) => row.gflops_per_second);
  const y = logScale([1.5 * highest, start * memory, ...rates], bottom, PLOT.top);
  const roof = (rate, bandwidth, kind) => {
    const ridge = x(rate / bandwidth);
    const d = `M${PLOT.left} ${y(start * bandwidth)}L${ridge} ${y(rate)}H${PLOT.right}`;
    return svg("path", { class: `roof ${kind}`, d });
  };
  const point = (row) => {
    const group = groups[row.group];
    const circle = svg("circle", {
      cx: x(intensity(row)),
      cy: y(row.gflops_per_second),
      r: 3 + 16 * Math.sqrt(row.share),
    });
    const tip = svg("title", {}, `${group.label}: ${asRate(row.gflops_per_second)} GFLOP/s`);
    return mark(svg("a", { class: "point", href: addressOf(group) }, tip, circle), group.id);
  };
  const upright = `translate(12 ${bottom / 2}) rotate(-90)`;
  byId("roofline").append(
    svg(
      "svg",
      { viewBox: `0 0 ${PLOT.width + 10} ${bottom + 32}` },
      x.ticks.flatMap((t) => [
        gridLine(x(t), PLOT.top, x(t), bottom),
        tickLabel(x(t), bottom + 13, "middle", `${t}`),
      ]),
      y.ticks.flatMap((t) => level(y(t), `${t}`)),
      tickLabel((PLOT.left + PLOT.right) / 2, bottom + 27, "middle", "FLOP per byte"),
      svg("g", { transform: upright }, tickLabel(0, 0, "middle", "GFLOP/s")),
      roof(peak, cache, "cache"),
      roof(peak, memory, "memory"),
      integers.flatMap(([name, rate]) => [
        roof(rate, memory, "instruction"),
        tickLabel(PLOT.right, y(rate) - 3, "end", name),
      ]),
      svg("g", {}, rows.map(point)),
    ),
    note(
      `The roof is what Cinter's own kernels reach here: ${asRate(peak)} GFLOP/s in a large f32 ` +
        `matmul, ${asRate(memory)} GB/s from memory and ${asRate(cache)} GB/s from cache ` +
        "(dashed). A kernel with no arithmetic on floats has no point.",
    ),
  );
}

function drawArena() {
  const { bytes, steps, tenants } = data.arena;
  if (bytes === 0) return byId("arena").append(note("The arena is empty."));
  const bottom = 112;
  const x = (step) => PLOT.left + (step / steps.length) * (PLOT.right - PLOT.left);
  const y = (offset) => bottom - (offset / bytes) * (bottom - PLOT.top);
  const tenant = ({ offset, bytes, first, last, type }) => {
    const group = groups[steps[first]];
    const [width, height] = [x(last + 1) - x(first), y(offset) - y(offset + bytes)];
    const block = svg(
      "a",
      { class: "tenant", ...(group && { href: addressOf(group) }) },
      svg("title", {}, `${type}, ${asBytes(bytes)}, from ${group?.label ?? "a copy"}`),
      svg("rect", {
        x: x(first),
        y: y(offset + bytes),
        width: Math.max(width - 1, 0.5),
        height: Math.max(height - 1, 0.5),
      }),
    );
    return mark(block, steps[first]);
  };
  const live = steps.map(() => 0);
  for (const { bytes, first, last } of tenants) {
    for (let step = first; step <= last; ++step) live[step] += bytes;
  }
  const peak = asBytes(greatest(live));
  byId("arena").append(
    svg(
      "svg",
      { viewBox: `0 0 ${PLOT.width + 10} ${bottom + 18}` },
      [0, bytes / 2, bytes].flatMap((t) => level(y(t), asBytes(t))),
      tickLabel(PLOT.left, bottom + 13, "start", "step 1"),
      tickLabel(PLOT.right, bottom + 13, "end", `step ${steps.length}`),
      svg("g", {}, tenants.map(tenant)),
    ),
    note(`A value lives from its writer to its last reader. Most live at once: ${peak}.`),
  );
}

function drawTable() {
  const measures = (row) => [
    asTime(row.seconds),
    row.estimated_seconds ? asTime(row.estimated_seconds) : "–",
    asShare(row.share),
    asRate(row.gflops_per_second),
    asRate(row.gbytes_per_second),
  ];
  const line = (group, row) => {
    const cells = row ? measures(row) : [group.prepares ? "once" : "–", "", "", "", ""];
    const element = html(
      "tr",
      {},
      html("td", {}, group ? linkTo(group) : row.kernel),
      cells.map((cell) => html("td", {}, cell)),
      check && html("td", { class: group?.verdict === "failed" ? "bad" : "" }, group?.verdict),
    );
    if (group) group.line = mark(element, group.id);
    return element;
  };
  const headings = ["Group", "Time", "Estimate", "Share", "GFLOP/s", "GB/s"];
  if (check) headings.push("Check");
  const table = html(
    "table",
    {},
    html("tr", {}, headings.map((heading) => html("th", {}, heading))),
    (profile?.kernels ?? []).map((row) => line(groups[row.group], row)),
    groups.filter((group) => !group.row).map((group) => line(group)),
  );
  byId("kernels").append(html("div", { class: "scroll" }, table));
}

// What a check found besides failures: the errors, what it could not check, and overflow.

/** JSON has no infinity, so an infinite error comes as null. */
const errorOf = (x) => x ?? Infinity;
const asError = (x) => (x === null || x === Infinity ? "∞" : x.toExponential(1));

/** A line for each loss, with a dot at its RMS. An output also has a bar for its rows' errors. */
function errorPlot(losses, x) {
  const [left, height] = [230, 15];
  const place = (value) => (value === 0 ? left : Math.min(x(errorOf(value)), PLOT.right));
  const bottom = PLOT.top + height * losses.length;
  const line = ({ name, rms, row_error: rows }, i) => {
    const y = PLOT.top + height * (i + 0.5);
    const span = (kind, from, to) =>
      svg("line", { class: kind, x1: place(from), x2: place(to), y1: y, y2: y });
    return svg(
      "g",
      { class: "loss" },
      svg("title", {}, `${name}: ${asError(rms)}`),
      tickLabel(left - 6, y + 3, "end", name.length > 42 ? `…${name.slice(-41)}` : name),
      rows && [span("whisker", rows.p1, rows.p99), span("bulk", rows.p10, rows.p90)],
      svg("circle", { cx: place(rms), cy: y, r: 3 }),
    );
  };
  return svg(
    "svg",
    { viewBox: `0 0 ${PLOT.width + 10} ${bottom + 18}` },
    x.ticks.flatMap((t) => [
      gridLine(x(t), PLOT.top, x(t), bottom),
      tickLabel(x(t), bottom + 13, "middle", t.toExponential(0)),
    ]),
    losses.map(line),
  );
}

function describeOutput({ name, rms, rows, row_error: error, row_cosine: cosine }) {
  const spread = rows
    ? ` Of ${rows} rows, the median error is ${asError(error.median)} and the 99th percentile ` +
      `${asError(error.p99)}. Their cosine is ${cosine.mean.toFixed(6)} on average, and at least ` +
      `${cosine.least.toFixed(6)}.`
    : "";
  return note(`${name}: ${asError(rms)}.${spread}`);
}

function drawAccuracy() {
  const { layers, outputs, firstOverflow } = check;
  const errors = [...layers, ...outputs]
    .flatMap((loss) => [loss.rms, loss.row_error?.p1, loss.row_error?.p99])
    .filter((error) => error > 0);
  const x = logScale(errors.length > 0 ? errors : [1e-7], 230, PLOT.right);
  const unchecked = groups.filter((group) => group.verdict === "unchecked");
  const samples = data.samples === 1 ? "1 sample" : `${data.samples} samples`;
  const parts = [
    firstOverflow && [html("h3", {}, "First overflow"), html("p", { class: "bad" }, firstOverflow)],
    unchecked.length > 0 && [
      html("h3", {}, "Not checked: custom calls, or not reached"),
      html("ul", { id: "unchecked" }, unchecked.map((group) => html("li", {}, linkTo(group)))),
    ],
    outputs.length > 0 && [
      html("h3", {}, `Error of each output, against ${data.reference}, on ${samples}`),
      errorPlot(outputs, x),
      note("The dot is the relative RMS error. The bar holds 80% of the rows, and the line 98%."),
      ...outputs.map(describeOutput),
    ],
    layers.length > 0 && [
      html("h3", {}, `Error that each layer adds in ${data.precision}`),
      html("div", { class: "layers" }, errorPlot(layers, x)),
    ],
  ].filter(Boolean);
  byId("accuracy").hidden = parts.length === 0;
  fill(byId("accuracy"), {}, parts);
}

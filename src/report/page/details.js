// The details pane for the selected group.

const LANGUAGES = { asm: "Assembly", c: "C", cuda: "CUDA", opencl: "OpenCL" };
const VIEWS = { ops: "Ops", loops: "Loops", code: LANGUAGES[data.language] };

const failureText = ({ message }) => html("pre", { class: "failure" }, message);

function listingOf(group, view) {
  if (view === "ops") return group.ops;
  if (group.kernels.length === 0) return "It calls a function, so it has no generated code.";
  return group.kernels.map((kernel) => data.kernels[kernel][view]).join("\n");
}

function figuresOf({ row, verdict, prepares }) {
  const measured = row && [
    figure(asTime(row.seconds), row.calls === 1 ? "time" : `in ${row.calls} calls`),
    row.estimated_seconds && figure(asTime(row.estimated_seconds), "estimated"),
    figure(asShare(row.share), "of a run"),
    figure(asRate(row.gflops_per_second), "GFLOP/s"),
    figure(asRate(row.gbytes_per_second), "GB/s"),
  ];
  return html(
    "div",
    { class: "figures" },
    measured,
    verdict && figure(verdict, "check", { failed: "bad", unchecked: "" }[verdict] ?? "good"),
    prepares && note("It runs once, to prepare weights."),
    profile && !row && !prepares && note("The run did not reach it."),
  );
}

function showDetails(group, view) {
  const neighbour = ({ other, relation, reason }) =>
    html("li", {}, `It ${relation} `, linkTo(other), note(reason));
  const tab = ([key, title]) =>
    html("a", { href: `${addressOf(group)}&view=${key}`, "aria-current": key === view }, title);
  const neighbours = [...group.neighbours].sort((a, b) => a.other.id - b.other.id);
  byId("details").replaceChildren();
  fill(byId("details"), {}, [
    html("h2", {}, `Group ${group.label}`),
    figuresOf(group),
    check?.failures.filter((failure) => failure.group === group.id).map(failureText),
    html("h3", {}, "Why it did not fuse"),
    html("ul", { id: "neighbours" }, neighbours.map(neighbour)),
    neighbours.length === 0 && note("It has no neighbour."),
    group.nodes.length > 0 && html("h3", {}, "Nodes of the model"),
    html("ul", { id: "nodes" }, group.nodes.map((node) => html("li", {}, node))),
    html("nav", {}, Object.entries(VIEWS).map(tab)),
    html("pre", { id: "listing" }, listingOf(group, view)),
  ]);
}

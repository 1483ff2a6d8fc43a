// Puts the page together, and follows the selection.

function drawSummary() {
  document.title = `${data.title} · Cinter`;
  const sizes = data.sizes.length > 0 && data.sizes.join(", ") + (profile ? "" : " (assumed)");
  const setting = [data.target, data.machine, sizes].filter(Boolean).join(" · ");
  const clock = profile?.clock === "host" ? "the host's clock" : "the device's events";
  const failures = check?.failures.length;
  const errors = check?.outputs.map((loss) => errorOf(loss.rms));
  const unchecked = groups.filter((group) => group.verdict === "unchecked").length;
  fill(byId("summary"), {}, [
    html("div", {}, html("h1", {}, data.title), note(setting)),
    figure(groups.filter((group) => !group.prepares).length, "groups in a run"),
    profile && figure(asTime(sum(profile.kernels.map((row) => row.seconds))), `a run, by ${clock}`),
    figure(asBytes(data.arena.bytes), "arena"),
    figure(data.precision, "precision"),
    errors?.length > 0 && figure(asError(greatest(errors)), "greatest error of an output"),
    check?.firstOverflow && figure("overflow", "inside the model", "bad"),
    check &&
      figure(
        failures ? `${failures} failed` : "passed",
        `check of kernels${unchecked ? `, but for ${unchecked}` : ""}`,
        failures ? "bad" : unchecked || data.precision !== "f32" ? "" : "good",
      ),
  ]);
}

function drawFailures() {
  const entry = (failure) =>
    failure.group < 0
      ? [failureText(failure)]
      : [linkTo(groups[failure.group]), note(failure.message.split("\n")[0])];
  byId("failures").hidden = false;
  fill(byId("failures"), {}, check.failures.flatMap(entry));
}

/** Returns the groups that match the text, and dims the rest. */
function find(text) {
  const has = (name) => name.toLowerCase().includes(text.toLowerCase());
  return groups.filter((group) => {
    const matches = has(group.name) || group.nodes.some(has);
    group.box?.classList.toggle("unmatched", !matches);
    group.line.hidden = !matches;
    return matches;
  });
}

/** The first group that failed its check, or else the slowest. */
const mostNotable = () =>
  groups.find((group) => group.verdict === "failed") ??
  groups[profile?.kernels.find((row) => row.group !== null)?.group ?? 0];

let selected;
let view = "ops";

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (Object.hasOwn(VIEWS, address.get("view"))) view = address.get("view");
  for (const element of marks[selected?.id] ?? []) element.classList.remove("selected");
  selected = groups[Number.parseInt(address.get("group"))] ?? mostNotable();
  if (!selected) return byId("details").replaceChildren(note("This model needs no kernel."));
  for (const element of marks[selected.id]) {
    element.classList.add("selected");
    // In SVG, what comes last is on top.
    if (element.matches(".edge, .point")) element.parentNode.append(element);
  }
  showDetails(selected, view);
  reveal(selected.box);
  reveal(selected.line);
}

/** Scrolls the pane that holds `element`, and not the page. */
function reveal(element) {
  if (!element) return;
  const pane = element.closest(".scroll");
  const [inner, outer] = [element.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    pane.scrollTop += inner.top - outer.top - outer.height / 2;
  }
}

drawSummary();
if (check?.failures.length) drawFailures();
if (check) drawAccuracy();
drawGraph();
drawRoofline();
drawArena();
drawTable();
followAddress();

addEventListener("hashchange", followAddress);
byId("find").addEventListener("input", ({ target }) => reveal(find(target.value)[0]?.box));
byId("find").addEventListener("keydown", ({ key, target }) => {
  if (key !== "Enter") return;
  const found = find(target.value);
  const next = found.find((group) => group.id > selected.id) ?? found[0];
  if (next) location.hash = addressOf(next);
});

// The form, the result and the link. Text reaches the page only through textContent.

const inputs = model.fields.map((_, j) => document.getElementById(`field-${j}`));
let linkFaults = [];

function update() {
  const readings = model.fields.map((field, j) => read(field, inputs[j].value));
  const named = kind =>
    model.fields
      .filter((_, j) => readings[j].kind === kind)
      .map(field => field.name)
      .join(", ");
  let probability = null;
  try {
    if (!named("error") && !linkFaults.length)
      probability = predict(rowOf(readings.map(reading => reading.entry)));
  } catch (fault) {
    if (!fault.fields) throw fault;
    for (const j of fault.fields) readings[j] = { note: fault.message, kind: "error" };
  }
  readings.forEach(({ note, kind }, j) => {
    say(`note-${j}`, note, kind);
    inputs[j].setAttribute("aria-invalid", kind === "error");
  });
  const nEmpty = readings.filter(reading => !reading.entry).length;
  const empty = nEmpty ? `${nEmpty} of ${inputs.length} fields unknown, and averaged over.` : "";
  if (linkFaults.length)
    say("status", `${linkFaults.join(" ")} Change any field to go on without it.`, "error");
  else if (!probability) say("status", `Correct ${named("error")} to see a result.`, "error");
  else if (named("warning"))
    say("status", `Check ${named("warning")}: the result may be unreliable. ${empty}`, "warning");
  else say("status", empty, "note");
  document.querySelectorAll("#result tbody tr").forEach((line, k) => show(line, probability?.[k]));
}

function say(id, text, kind) {
  Object.assign(document.getElementById(id), { textContent: text ?? "", className: kind ?? "" });
}

function show(line, own) {
  const mean = own ? sum(own) / own.length : NaN,
    hasResult = !Number.isNaN(mean),
    sorted = own?.sort() ?? [];
  const [lower, upper] = model.levels.map(level => {
    const at = level * (sorted.length - 1),
      below = sorted[Math.floor(at)];
    return below + (at % 1) * (sorted[Math.ceil(at)] - below);
  });
  const texts = [percent(mean), `${percent(lower)} to ${percent(upper)}`];
  line.querySelectorAll("td").forEach((cell, at) => (cell.textContent = hasResult ? texts[at] : "\u2013"));
  const [band, mark] = line.querySelector(".bar").children;
  band.hidden = mark.hidden = !hasResult;
  Object.assign(band.style, { left: `${100 * lower}%`, width: `${100 * (upper - lower)}%` });
  mark.style.left = `${100 * mean}%`;
}

// A probability is never rounded to certainty.
function percent(share) {
  return share < 0.0005 ? "<0.1%" : share >= 0.9995 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

function followLink() {
  const given = new URLSearchParams(location.hash.slice(1)),
    names = model.fields.map(field => field.name);
  linkFaults = [...new Set(given.keys())].flatMap(name => {
    if (!names.includes(name)) return `The link names "${name}", which this model does not use.`;
    return given.getAll(name).length > 1 ? `The link gives "${name}" twice.` : [];
  });
  document.querySelectorAll("option.error").forEach(option => option.remove());
  model.fields.forEach((field, j) => {
    let text = given.get(field.name) ?? "";
    if (field.options && text && !field.options.some(option => option.text === text)) {
      const plain = word => (NUMBER.test(word.trim()) ? Number(word) : word.trim().toLowerCase());
      const alike = field.options.filter(option => plain(option.text) === plain(text));
      if (alike.length === 1) text = alike[0].text;
      else inputs[j].add(Object.assign(new Option(text, text), { className: "error" }));
    }
    inputs[j].value = text;
  });
  update();
}

function changed() {
  const filled = inputs.flatMap((input, j) => (input.value ? [[model.fields[j].name, input.value]] : []));
  linkFaults = [];
  update();
  history.replaceState(null, "", `#${new URLSearchParams(filled)}`);
}

// A field's name can hide a property of its form, so the document listens.
document.addEventListener("input", changed);
document.addEventListener("submit", event => event.preventDefault());
document.getElementById("clear").addEventListener("click", () => {
  for (const input of inputs) input.value = "";
  changed();
});
addEventListener("hashchange", followLink);
followLink();

// The model, and the arithmetic that the other scripts share.

const model = JSON.parse(document.getElementById("model").textContent);
const nClasses = model.classes.length;
const draws = Object.fromEntries(Object.entries(model.draws).map(([name, array]) => [name, unpack(array)]));

// Draws end to end, as packing.py wrote them.
function unpack({ width, root, ends, places }) {
  const bytes = text => {
    const characters = atob(text),
      found = new Uint8Array(characters.length);
    for (let i = 0; i < found.length; i++) found[i] = characters.charCodeAt(i);
    return found;
  };
  const lowAndStep = new Float64Array(bytes(ends).buffer),
    n = lowAndStep.length / 2;
  const values = Float64Array.from(width === 2 ? new Uint16Array(bytes(places).buffer) : bytes(places));
  for (let i = 0; i < values.length; i++)
    values[i] = (lowAndStep[i % n] + values[i] * lowAndStep[n + (i % n)]) ** root;
  return values;
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

function clip(value, low, high) {
  return Math.min(Math.max(value, low ?? -Infinity), high ?? Infinity);
}

function interpolate(x, from, to) {
  const above = from.findIndex(value => value >= x);
  if (above <= 0) return to.at(above);
  return (
    to[above - 1] + ((to[above] - to[above - 1]) * (x - from[above - 1])) / (from[above] - from[above - 1])
  );
}

// From logs to shares, in place.
function softmax(logs) {
  let top = -Infinity,
    total = 0;
  for (let i = 0; i < logs.length; i++) top = Math.max(top, logs[i]);
  for (let i = 0; i < logs.length; i++) total += logs[i] = Math.exp(logs[i] - top);
  for (let i = 0; i < logs.length; i++) logs[i] /= total;
  return logs;
}

// An array of draws for each class.
function byClass() {
  return model.classes.map(() => new Float64Array(model.nDraws));
}

// From what was typed to a coded row. fields.py describes each field.

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const FARTHEST = 1e100;

// Gives {entry, note, kind}. An empty field has no entry, and the kind is "", "warning" or "error".
function read(field, typed) {
  const text = typed.trim().replace("\u2212", "-");
  const refuse = note => ({ note, kind: "error" });
  if (field.options) {
    const entry = field.options.find(option => option.text === typed);
    return entry || !typed ? { entry } : refuse(`"${typed}" is not one of this field's choices.`);
  }
  const [low, high] = field.range,
    brief = value => Number(value.toPrecision(6));
  const words = field.isCensored ? field.limits.map(limit => limit.text).join(" or ") : "";
  const note = low === null ? "" : `${brief(low)} to ${brief(high)}${words && `, or ${words}`}`;
  if (!text) return { note };
  const [, sign, rest] = text.match(/^([<>]?)=?\s*(.*)$/s),
    isUndetected = /^n\.?d\.?$/i.test(text);
  if ((sign && NUMBER.test(rest)) || isUndetected) {
    const side = sign === ">" ? 1 : -1,
      value = isUndetected ? -Infinity : Number(rest);
    const beyond = field.limits.filter(limit => limit.side === side && side * (value - limit.stated) >= 0);
    const entry = beyond.sort((a, b) => side * (b.stated - a.stated))[0];
    return entry
      ? { entry, note }
      : refuse(`The model has no such limit. Enter a number${words && `, or ${words}`}.`);
  }
  const cell = Number(text);
  if (!NUMBER.test(text) || !Number.isFinite(cell)) {
    return refuse(
      `"${text}" is not a number.${text.includes(",") ? " Use a point for decimals, and no commas." : ""}`,
    );
  }
  if (field.codes.includes(cell))
    return { note: `${text} stood for a missing value, and is taken as one.`, kind: "warning" };
  const entry = limitOf(field, cell) ?? measurement(field, cell);
  const isOutside = low !== null && (cell < Math.min(low, brief(low)) || cell > Math.max(high, brief(high)));
  return isOutside
    ? { entry, note: `Outside the training range, ${note}.`, kind: "warning" }
    : { entry, note };
}

// As Column.censoring.
function limitOf(field, cell) {
  const limits = field.limits.toSorted((a, b) => a.side * a.stated - b.side * b.stated);
  const isAt = limit => {
    if (field.only !== null) return cell !== field.only && limit.side * (cell - limit.cell) >= 0;
    return cell === limit.cell || (limit.isFloor && field.isCensored && cell < limit.cell);
  };
  const limit = limits.findLast(isAt);
  return limit && { ...limit, cell };
}

function measurement(field, cell) {
  if (!field.units) return { ...field.measured, cell };
  const x = clip((bend(field.power, cell) - field.units[0]) / field.units[1], -FARTHEST, FARTHEST);
  const ends = field.measured.lower.with(-1, x);
  return { ...field.measured, cell, lower: ends, upper: ends };
}

// As Power: Box and Cox's curve within the training range, and straight beyond it.
function bend(power, cell) {
  if (!power) return cell;
  const { exponent, origin, middle, low, high } = power;
  const inside = clip(cell, low, high),
    ratio = (inside - origin) / (middle - origin);
  const curve = exponent ? (ratio ** exponent - 1) / exponent : Math.log(ratio);
  return middle + (middle - origin) * curve + (cell - inside) * ratio ** (exponent - 1);
}

// Each axis lies between `lower` and `upper`, and is in `x` if those are equal. A missing level is -1.
function rowOf(entries) {
  const filled = value => new Array(model.nAxes).fill(value);
  const row = {
    lower: filled(-Infinity),
    upper: filled(Infinity),
    levels: [],
    cells: entries.map(entry => entry?.cell ?? NaN),
  };
  model.fields.forEach((field, j) => {
    field.axes.forEach((axis, at) => {
      row.lower[axis] = entries[j]?.lower[at] ?? -Infinity;
      row.upper[axis] = entries[j]?.upper[at] ?? Infinity;
    });
    if (field.table !== null) row.levels[field.table] = entries[j]?.level ?? -1;
  });
  return { ...row, x: row.lower.map((value, axis) => (value === row.upper[axis] ? value : NaN)) };
}

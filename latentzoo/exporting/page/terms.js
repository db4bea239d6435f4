// A formula's terms for a completed row, as in tables/terms.py and tables/factors.py.

const FUNCTIONS = {
  log: Math.log,
  log2: Math.log2,
  log10: Math.log10,
  log1p: Math.log1p,
  exp: Math.exp,
  sqrt: Math.sqrt,
  abs: Math.abs,
  I: a => a,
  UAdd: a => a,
  USub: a => -a,
  Add: (a, b) => a + b,
  Sub: (a, b) => a - b,
  Mult: (a, b) => a * b,
  Div: (a, b) => a / b,
  Pow: (a, b) => a ** b,
  Lt: (a, b) => a < b,
  LtE: (a, b) => a <= b,
  Gt: (a, b) => a > b,
  GtE: (a, b) => a >= b,
  Eq: (a, b) => a === b,
  NotEq: (a, b) => a !== b,
};

function termsOf(row) {
  const { factors, products, centre } = model.terms;
  const cells = new Map(
    model.fields.map((field, j) => [
      field.name,
      Number.isNaN(row.cells[j]) ? cellOf(field, row) : row.cells[j],
    ]),
  );
  const values = factors.flatMap(factor => {
    const [name, inner, points] = factor.expression,
      x = evaluate(name === "C" || name === "cr" ? inner : factor.expression, cells);
    const own = factor.columns.map(column => model.fields.findIndex(field => field.name === column));
    if (Number.isNaN(x) && !own.some(j => Number.isNaN(row.cells[j]))) {
      throw Object.assign(new RangeError(`The model's ${factor.name} is not defined here.`), { fields: own });
    }
    const found =
      name === "C" ? indicators(x, points) : name === "cr" ? spline(x, points, factor.pieces) : [x];
    return Number.isNaN(x) ? found.fill(0) : found;
  });
  values.push(1);
  return products.map((own, term) => own.reduce((product, at) => product * values.at(at), 1) - centre[term]);
}

function evaluate([name, ...parts], cells) {
  if (name === "column" || name === "number") return name === "column" ? cells.get(parts[0]) : parts[0];
  if (name === "labels") return parts[1][evaluate(parts[0], cells)];
  const values = parts.map(part => evaluate(part, cells)),
    result = Number(FUNCTIONS[name](...values));
  return Number.isFinite(result) && !values.some(Number.isNaN) ? result : NaN;
}

function indicators(x, levels) {
  const gaps = levels.map(level => Math.abs(level - x)),
    nearest = gaps.indexOf(Math.min(...gaps));
  return levels.map((_, at) => +(at === nearest));
}

// Cubic between the knots, and straight beyond them.
function spline(x, knots, pieces) {
  const inside = clip(x, knots[0], knots.at(-1));
  const piece = clip(
      knots.findLastIndex(knot => knot <= inside),
      0,
      pieces.length - 1,
    ),
    t = inside - knots[piece];
  return pieces[piece].map(
    ([a, b, c, d]) => ((a * t + b) * t + c) * t + d + (x - inside) * ((3 * a * t + 2 * b) * t + c),
  );
}

// The cell that a field's completed axes stand for.
function cellOf(field, row) {
  const x = field.axes.map(axis => row.x[axis]);
  if (field.options) {
    const gaps = field.options.map(option => sum(option.lower.map((value, at) => (value - x[at]) ** 2)));
    return field.options[gaps.indexOf(Math.min(...gaps))].cell;
  }
  const limit = field.limits.find((each, at) => x[at] > (each.lower[at] + field.measured.lower[at]) / 2);
  if (limit || !field.units) return (limit ?? field.measured).cell;
  const cell = clip(unbend(field.power, field.units[0] + field.units[1] * x.at(-1)), ...field.bounds);
  return field.whole ? Math.round(cell) : cell;
}

// A completion lies within the training range, where the curve is Box and Cox's.
function unbend(power, bent) {
  if (!power) return bent;
  const { exponent, origin, middle, low, high } = power;
  const curve = (clip(bent, bend(power, low), bend(power, high)) - middle) / (middle - origin);
  return origin + (middle - origin) * (exponent ? (1 + exponent * curve) ** (1 / exponent) : Math.exp(curve));
}

// Plausible values for a regression's empty fields, as in numerics/regression/imputer.py.

// A Gaussian with one mean for each completion, given the cells that are settled so far.
class Conditional {
  constructor(means, covariance) {
    this.means = means.map(mean => [...mean]);
    this.covariance = covariance.map(row => [...row]);
  }

  // Gives each completion's log density of its value.
  settle(j, valueIn) {
    const column = [...this.covariance[j]];
    this.covariance.forEach((row, a) =>
      column.forEach((value, b) => (row[b] -= (column[a] * value) / column[j])),
    );
    return this.means.map((mean, version) => {
      const gap = valueIn(version) - mean[j];
      column.forEach((value, a) => (mean[a] += (gap * value) / column[j]));
      return (-gap * gap) / column[j] / 2;
    });
  }

  // For each completion, the log density of each of a category's points, up to a constant.
  weigh({ columns, points }) {
    const block = columns.map(a => columns.map(b => this.covariance[a][b]));
    const gaps = this.means.flatMap(mean => points.map(point => columns.map((a, at) => mean[a] - point[at])));
    const own = new Conditional(gaps, block),
      steps = columns.map((_, at) => own.settle(at, () => 0));
    return this.means.map((_, version) =>
      points.map((_, level) => sum(steps.map(step => step[version * points.length + level]))),
    );
  }
}

// The row once for each completion, with `x` and `levels` filled in.
function complete(row) {
  const { means, covariance, ends, scores, tables, choices, uniforms, normals } = model.imputer;
  const dummies = ([table, width]) =>
    Array.from({ length: width }, (_, at) => (row.levels[table] < 0 ? NaN : +(row.levels[table] === at + 1)));
  const given = [...row.x, ...tables.flatMap(dummies)],
    isSeen = j => !Number.isNaN(given[j]);
  if (!given.some(Number.isNaN)) return [row];
  const byAll = new Conditional(means, covariance),
    byCodes = new Conditional(means, covariance);
  const codes = choices.flatMap(choice => choice.columns);
  const settle = (j, valueIn) => {
    if (codes.includes(j)) byCodes.settle(j, valueIn);
    byAll.settle(j, valueIn);
  };
  for (const j of [...given.keys()].filter(isSeen))
    settle(j, () => (scores[j] ? interpolate(given[j], ...scores[j]) : given[j]));

  let turn = 0;
  const next = strata => strata.map(own => own[turn % own.length]);
  for (const choice of choices.filter(each => !isSeen(each.columns[0]))) {
    const fit = byAll.weigh(choice),
      earlierFit = byCodes.weigh(choice);
    const points = next(uniforms).map((uniform, version) => {
      const mean = [...choice.columns.map(j => byCodes.means[version][j]), 1];
      const chances = choice.inverse.map(own =>
        Math.max(sum(own.map((weight, at) => weight * mean[at])), 1e-3),
      );
      const shares = softmax(
        chances.map((chance, level) => Math.log(chance) + fit[version][level] - earlierFit[version][level]),
      );
      return choice.points.at(shares.findIndex(share => (uniform -= share) <= 0));
    });
    choice.columns.forEach((j, at) => settle(j, version => points[version][at]));
    turn++;
  }
  for (const j of normals ? [...given.keys()].filter(j => !isSeen(j) && !codes.includes(j)) : []) {
    const sd = Math.sqrt(byAll.covariance[j][j]),
      values = next(normals).map((normal, version) => byAll.means[version][j] + sd * normal);
    settle(j, version => values[version]);
    turn++;
  }

  return byAll.means.map(drawn => {
    const restored = j =>
      clip(scores[j] ? interpolate(drawn[j], scores[j][1], scores[j][0]) : drawn[j], ...(ends?.[j] ?? []));
    const x = given.map((value, j) => (isSeen(j) ? value : restored(j))),
      levels = [...row.levels];
    const rest = x.splice(model.nAxes);
    for (const [table, width] of tables)
      levels[table] = 1 + rest.splice(0, width).findIndex(value => value > 0.5);
    return { ...row, x, levels };
  });
}

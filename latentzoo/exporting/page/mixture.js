// Class probabilities from the mixture form, as in numerics/form.py.

const nAxes = model.nAxes,
  nComponents = draws.mass.length / model.nDraws,
  nPairs = (nAxes * (nAxes + 1)) / 2;
const HALF_LOG_TWO_PI = Math.log(2 * Math.PI) / 2;
const covariances = draws.roots && squared(draws.roots);

function predict(row) {
  const probability = byClass(),
    logs = new Float64Array(nComponents),
    nLevels = model.starts.at(-1);
  const axes = [...row.x.keys()],
    exact = axes.filter(j => !Number.isNaN(row.x[j]));
  const bounded = axes.filter(
    j => Number.isNaN(row.x[j]) && (row.lower[j] > -Infinity || row.upper[j] < Infinity),
  );
  const levels = row.levels.flatMap((level, table) => (level < 0 ? [] : [model.starts[table] + level]));
  const measure = covariances ? dense(row.x, exact) : factored(row, exact, bounded),
    found = new Float64Array(2);
  for (let s = 0; s < model.nDraws; s++) {
    for (let c = 0; c < nComponents; c++) {
      const at = s * nComponents + c;
      measure(s, c, found);
      // A Student-t has the same scale, with another cost for the squared distance.
      const tails = model.df ? found[1] - (model.df + exact.length) * Math.log1p(found[1] / model.df) : 0;
      logs[c] = Math.log(draws.mass[at]) + found[0] + tails / 2;
      for (const level of levels) logs[c] += Math.log(Math.max(draws.tables[at * nLevels + level], 1e-300));
    }
    softmax(logs);
    for (let c = 0; c < nComponents; c++) {
      if (model.owners) probability[model.owners[c]][s] += logs[c];
      else
        for (let k = 0; k < nClasses; k++)
          probability[k][s] += logs[c] * draws.split[(s * nComponents + c) * nClasses + k];
    }
  }
  return probability;
}

// From Cholesky factors to covariances. Both are lower triangles, row by row.
function squared(roots) {
  const result = new Float64Array(roots.length);
  for (let start = 0; start < roots.length; start += nPairs) {
    for (let i = 0, a = start; i < nAxes; a += ++i) {
      for (let j = 0, b = start; j <= i; b += ++j) {
        for (let k = 0; k <= j; k++) result[a + j] += roots[a + k] * roots[b + k];
      }
    }
  }
  return result;
}

// Each of these gives a function that finds a component's normal log density, and its squared distance.

function dense(x, seen) {
  const n = seen.length,
    root = new Float64Array(n * n),
    gap = new Float64Array(n);
  const nScales = nPairs ? covariances.length / nPairs / model.nDraws : 1;
  let logSize = 0;
  return (s, c, found) => {
    if (c < nScales) {
      logSize = 0;
      for (let i = 0; i < n; i++) {
        const start = (s * nScales + c) * nPairs + (seen[i] * (seen[i] + 1)) / 2;
        for (let j = 0; j <= i; j++) {
          let value = covariances[start + seen[j]];
          for (let k = 0; k < j; k++) value -= root[i * n + k] * root[j * n + k];
          root[i * n + j] = i === j ? Math.sqrt(Math.max(value, 1e-300)) : value / root[j * n + j];
        }
        logSize += Math.log(root[i * n + i]);
      }
    }
    let distance = 0;
    for (let i = 0; i < n; i++) {
      let value = x[seen[i]] - draws.mean[(s * nComponents + c) * nAxes + seen[i]];
      for (let k = 0; k < i; k++) value -= root[i * n + k] * gap[k];
      gap[i] = value / root[i * n + i];
      distance += gap[i] ** 2;
    }
    found[0] = -logSize - distance / 2;
    found[1] = distance;
  };
}

// The factors are integrated out a cell at a time, by expectation propagation as in numerics/probit.py.
function factored({ lower, upper }, exact, bounded) {
  const { mean: centres, loadings, noise, factorVariance } = draws,
    q = factorVariance.length / draws.mass.length;
  const nLoadings = q ? loadings.length / (model.nDraws * nAxes * q) : 1,
    nNoises = noise.length / (model.nDraws * nAxes);
  const [mean, gain, covariance, terms, moments] = [q, q, q * q, 3 * nAxes, 3].map(
    size => new Float64Array(size),
  );
  const order = [...exact, ...bounded, ...(bounded.length > 1 ? bounded : [])],
    nSeen = exact.length + bounded.length;
  const termMass = (centre, variance, linear, precision) => {
    const stretch = 1 + precision * variance;
    return (
      ((2 * centre * linear + linear * linear * variance - centre * centre * precision) / stretch -
        Math.log(stretch)) /
      2
    );
  };
  return (s, c, found) => {
    const own = s * nComponents + c;
    for (const array of [found, mean, covariance]) array.fill(0);
    for (let a = 0; a < q; a++) covariance[a * q + a] = factorVariance[own * q + a];
    for (let at = 0; at < order.length; at++) {
      const j = order[at],
        first = ((s * nLoadings + (c % nLoadings)) * nAxes + j) * q;
      const ownNoise = noise[(s * nNoises + (c % nNoises)) * nAxes + j];
      let centre = 0,
        spread = 0;
      for (let a = 0; a < q; a++) {
        let total = 0;
        for (let b = 0; b < q; b++) total += covariance[a * q + b] * loadings[first + b];
        gain[a] = total;
        centre += loadings[first + a] * mean[a];
        spread += loadings[first + a] * total;
      }
      // A second visit takes the cell's own term out first.
      const again = at >= nSeen,
        oldLinear = again ? terms[3 * j + 1] : 0,
        oldPrecision = again ? terms[3 * j + 2] : 0;
      const left = Math.max(1 - oldPrecision * spread, 1e-12);
      const ownCentre = (centre - oldLinear * spread) / left,
        ownSpread = spread / left;
      if (again) found[0] -= terms[3 * j] + termMass(ownCentre, ownSpread, oldLinear, oldPrecision);
      const unit = 1 / Math.sqrt(ownSpread + ownNoise),
        origin = centres[own * nAxes + j] + ownCentre;
      let shift = (lower[j] - origin) * unit,
        shrink = 1;
      if (at < exact.length) {
        found[0] += Math.log(unit) - (shift * shift) / 2;
        found[1] += shift * shift;
      } else {
        boundedMoments(shift, (upper[j] - origin) * unit, moments);
        found[0] += moments[0];
        shift = moments[1];
        shrink = moments[2];
      }
      const precision = shrink / (ownNoise + ownSpread * (1 - shrink));
      const linear = shift * unit * (1 + precision * ownSpread) + precision * ownCentre;
      if (at >= exact.length && !again) {
        terms[3 * j] = moments[0] - termMass(ownCentre, ownSpread, linear, precision);
        terms[3 * j + 1] = linear;
        terms[3 * j + 2] = precision;
      }
      const change = precision - oldPrecision,
        damping = 1 / (1 + change * spread);
      const pull = (linear - oldLinear - change * centre) * damping;
      for (let a = 0; a < q; a++) {
        const step = change * damping * gain[a];
        mean[a] += pull * gain[a];
        for (let b = 0; b < q; b++) covariance[a * q + b] -= step * gain[b];
      }
    }
  };
}

// For a standard normal between two bounds: the log of its mass, its mean, and one less its variance.
function boundedMoments(from, to, moments) {
  const sign = from + to > 0 ? -1 : 1,
    low = sign > 0 ? from : -to,
    high = sign > 0 ? to : -from;
  // All is relative to the density at the upper bound, or at 0, so that nothing underflows.
  const peak = Math.min(high, 0),
    atHigh = high < 0 ? 1 : Math.exp((-high * high) / 2);
  let mass = high < 0 ? millsRatio(-high) : Math.sqrt(2 * Math.PI) - atHigh * millsRatio(high);
  let slope = -atHigh,
    bend = atHigh * high;
  if (low > -Infinity) {
    const atLow = Math.exp((peak * peak - low * low) / 2);
    mass -= atLow * millsRatio(-low);
    slope += atLow;
    bend -= atLow * low;
  }
  mass = Math.max(mass, 1e-300);
  moments[0] = Math.log(mass) - (peak * peak) / 2 - HALF_LOG_TWO_PI;
  moments[1] = (sign * slope) / mass;
  moments[2] = clip(moments[1] ** 2 + bend / mass, 0, 1);
}

// The normal's tail beyond z >= 0 over its density there: Abramowitz and Stegun's 26.2.17, and then 26.2.14.
function millsRatio(z) {
  if (z > 3) return 1 / (z + 1 / (z + 2 / (z + 3 / (z + 4 / (z + 5 / (z + 6 / (z + 7 / (z + 2))))))));
  const t = 1 / (1 + 0.2316419 * z);
  return t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))));
}

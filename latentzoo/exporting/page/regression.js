// Class probabilities from logistic or ordinal regression, as in models/regression.py.

const width = model.isOrdinal ? 1 : nClasses - 1;

function predict(row) {
  const probability = byClass(),
    site = model.fields.find(field => field.isSite);
  const shifts = model.newSites && row.levels[site.table] < 0 ? model.newSites : [new Array(width).fill(0)];
  for (const completion of complete(row)) {
    const effects = effectsOf(Float64Array.from(model.terms ? termsOf(completion) : completion.x));
    // A level that is still missing takes the last of its part's effects.
    model.nLevels.forEach((size, at) =>
      addLevel(effects, draws[`part${at}`], size, (completion.levels[at] + size) % size),
    );
    for (const shift of shifts) addChances(probability, effects, Float64Array.from(shift));
  }
  rescale(probability, model.shift);
  // With nothing known, the mean is the classes' shares.
  for (let step = 0; step < 20 && row.cells.every(Number.isNaN); step++) {
    rescale(
      probability,
      probability.map((own, k) => model.shares[k] / sum(own)),
    );
  }
  return probability;
}

// What the terms add to each draw's log odds.
function effectsOf(terms) {
  const effects = new Float64Array(model.nDraws * width),
    { slope } = draws;
  for (let first = 0, at = 0; first < effects.length; first += width) {
    for (let j = 0; j < terms.length; j++) {
      for (let k = 0; k < width; k++) effects[first + k] += terms[j] * slope[at++];
    }
  }
  return effects;
}

function addLevel(effects, part, size, level) {
  for (let s = 0; s < model.nDraws; s++) {
    for (let k = 0; k < width; k++) effects[s * width + k] += part[(s * size + level) * width + k];
  }
}

function addChances(probability, effects, shift) {
  const chances = new Float64Array(nClasses),
    { base } = draws,
    last = nClasses - 1;
  for (let s = 0; s < model.nDraws; s++) {
    if (model.isOrdinal) {
      for (let k = 0, below = 0; k <= last; below += chances[k++]) {
        const upTo = k < last ? 1 / (1 + Math.exp(effects[s] + shift[0] - base[s * last + k])) : 1;
        chances[k] = Math.max(upTo - below, 0);
      }
    } else {
      chances[0] = 0;
      for (let k = 0; k < last; k++) chances[k + 1] = base[s * last + k] + effects[s * last + k] + shift[k];
      softmax(chances);
    }
    for (let k = 0; k <= last; k++) probability[k][s] += chances[k];
  }
}

// Multiply each class's odds, and make each draw sum to one.
function rescale(probability, factors) {
  for (let s = 0; s < model.nDraws; s++) {
    let total = 0;
    for (let k = 0; k < nClasses; k++) total += probability[k][s] *= factors[k];
    for (let k = 0; k < nClasses; k++) probability[k][s] /= total;
  }
}

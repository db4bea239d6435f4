// Class probabilities from logistic or ordinal regression, as in models/regression.py.

const width = model.isOrdinal ? 1 : nClasses - 1;

function predict(row) {
  const probability = byClass(), completions = complete(row), chances = new Float64Array(nClasses);
  const site = model.fields.find(field => field.isSite), effect = new Float64Array(width), { slope } = draws;
  const shifts = model.newSites && row.levels[site.table] < 0 ? model.newSites : [new Array(width).fill(0)];
  for (const completion of completions) {
    const terms = Float64Array.from(model.terms ? termsOf(completion) : completion.x);
    // A level that is still missing takes the last of its part's effects.
    const parts = model.nLevels.map((size, at) => [draws[`part${at}`], size, (completion.levels[at] + size) % size]);
    for (let s = 0; s < model.nDraws; s++) {
      for (let k = 0; k < width; k++) {
        let total = 0;
        for (let j = 0; j < terms.length; j++) total += terms[j] * slope[(s * terms.length + j) * width + k];
        for (const part of parts) total += part[0][(s * part[1] + part[2]) * width + k];
        effect[k] = total;
      }
      for (const shift of shifts) {
        link(s * (nClasses - 1), effect, shift, chances);
        for (let k = 0; k < nClasses; k++) probability[k][s] += chances[k];
      }
    }
  }
  rescale(probability, model.shift);
  // With nothing known, the mean is the classes' shares.
  for (let step = 0; step < 20 && row.cells.every(Number.isNaN); step++) {
    rescale(probability, probability.map((own, k) => model.shares[k] / sum(own)));
  }
  return probability;
}

function link(first, effect, shift, chances) {
  if (!model.isOrdinal) {
    chances[0] = 0;
    for (let k = 0; k < width; k++) chances[k + 1] = draws.base[first + k] + effect[k] + shift[k];
    return softmax(chances);
  }
  for (let k = 0, below = 0; k < nClasses; below += chances[k++]) {
    const upTo = k < nClasses - 1 ? 1 / (1 + Math.exp(effect[0] + shift[0] - draws.base[first + k])) : 1;
    chances[k] = Math.max(upTo - below, 0);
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

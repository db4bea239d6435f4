"""What the generators share: labelling what they return."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentzoo.arrays import Floats, Ints
from latentzoo.datasets.bundled import TARGET

type Sample = tuple[pd.DataFrame, pd.Series]
type SampleWithProbabilities = tuple[pd.DataFrame, pd.Series, pd.DataFrame]


def numbered(prefix: str, count: int) -> list[str]:
    """Names padded with zeros, so that their alphabetical order is their numerical one."""
    return [f"{prefix}{number:0{len(str(count))}}" for number in range(1, count + 1)]


def as_sample(features: Floats, classes: Ints, class_names: Sequence[str]) -> Sample:
    columns = [f"x{number}" for number in range(1, features.shape[1] + 1)]
    return pd.DataFrame(features, columns=columns), pd.Series(np.array(class_names)[classes], name=TARGET)


def as_probabilities(log_joint: Floats, class_names: Sequence[str]) -> pd.DataFrame:
    """Bayes' rule, from log p(x, class) known up to a term that is constant within each row."""
    return pd.DataFrame(softmax(log_joint, axis=1), columns=list(class_names))

# %%
import numpy as np
from sklearn.datasets import load_iris

import latentzoo as lz

X = load_iris(as_frame=True).data
rng = np.random.default_rng(0)
X = X.assign(hum=rng.normal(size=len(X)), hiss=rng.uniform(size=len(X)))

selector = lz.SOMSelector(random_state=0).fit(X)
print(selector.get_feature_names_out())
print(selector.path_[["silhouette", "chance_silhouette", "weakest"]])
kept = selector.transform(X)
figure = selector.plot()

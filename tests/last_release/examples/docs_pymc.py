# %%
import arviz as az
import pymc as pm

import latentzoo as lz

X, y = lz.datasets.load("iris")
clf = lz.GaussianClassifier("tied", random_state=0).fit(X, y)
idata = clf.to_idata(X, y)

az.plot_trace(idata, var_names=["class_prob", "shrinkage"])
az.plot_prior_posterior(idata, var_names=["class_prob"])
az.plot_ppc_dist(idata, var_names=["x"], cols=["feature"])
az.plot_ppc_pava(idata, var_names=["y"], data_type="categorical")
print(az.psense_summary(idata, var_names=["class_prob"], likelihood_var_names=["joint"]))

naive = lz.GaussianClassifier("diag", random_state=0).fit(X, y).to_idata(X, y)
print(az.compare({"lda": idata, "naive Bayes": naive}, var_name="conditional"))

# %%
shares = {"setosa": 80, "versicolor": 15, "virginica": 5}
lz.GaussianClassifier(prior=lz.MixturePrior(concentration=shares)).fit(X, y)

# %%
def centre(name, dims):
    spread = pm.LogNormal("spread", 0, 0.5)  # in centimetres
    return pm.Normal(name, [6, 3, 4, 1], spread, dims=dims)


own = lz.GaussianClassifier("diag", inference="nuts", priors={"centre": centre}, random_state=0).fit(X, y)
print(az.summary(own.idata_, var_names=["spread"]))

# %%
with clf.to_pymc(X, y, predictive=True):
    pm.set_data({"x_data": X[::50]})
    new = pm.sample_posterior_predictive(clf.idata_, var_names=["probability"], progressbar=False)
print(new["posterior_predictive"]["probability"].mean(("chain", "draw")).to_pandas())

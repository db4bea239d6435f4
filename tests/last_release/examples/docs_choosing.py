# %%
import latentzoo as lz

X, y = lz.datasets.load("thyroid")
print(lz.compare(["lda", "gaussian", "llda"], X, y)[["log_loss", "difference", "difference_se"]])

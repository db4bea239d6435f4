# %%
import latentzoo as lz

X, y = lz.datasets.load("crabs")  # a DataFrame and a Series of text labels
print(lz.datasets.names())
print(lz.datasets.describe("crabs"))

# %%
import latentzoo as lz

X, y, truth = lz.datasets.make_waveform(1000, random_state=0, return_probabilities=True)
print("Bayes error:", (truth.idxmax(axis=1) != y).mean())

# %%
import latentzoo as lz

X_train, y_train = lz.datasets.make_local_processes(3000, n_processes=4, random_state=1)
X_test, y_test = lz.datasets.make_local_processes(1000, n_processes=4, random_state=2)

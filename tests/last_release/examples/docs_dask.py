# %%
import dask.dataframe as dd
import latentzoo as lz

X, y = lz.datasets.make_local_processes(20_000, random_state=0)
dd.from_pandas(X.assign(kind=y), npartitions=4).to_parquet("parts")

table = dd.read_parquet("parts")
features = table.drop(columns="kind")
clf = lz.MixtureDiscriminantClassifier(2, inference="em", random_state=0).fit(features, table["kind"])
clf.predict_table(features).to_parquet("predictions")

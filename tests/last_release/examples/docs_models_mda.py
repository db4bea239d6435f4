# %%
import latentzoo as lz

X, y = lz.datasets.make_waveform(300, random_state=0)
clf = lz.MixtureDiscriminantClassifier(3, rank=2, inference="em", random_state=0).fit(X, y)
plane = clf.transform(X)  # discriminant coordinates

"""Repeating identifiers and sites decide what is held out, with no setting changed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import KFold

import latentzoo as lz
from latentzoo.cli import main
from tests.cli.support import figure
from tests.reporting.page import Page
from tests.study.support import GUESS, MEMORY, notices, quick_fit, visits

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
X, Y, WHO = visits()
CODES = np.char.add("P", WHO.astype(str))
NO_SKILL = 0.5 + 3 * np.sqrt(0.25 / 40)

TABLES = {
    "text": X.assign(patient_id=CODES),
    "numbers": X.assign(SubjectID=WHO + 1000),
    "a bare noun": X.assign(subject=WHO),
    "a noun with codes": X.assign(participant=pd.Categorical(CODES)),
    "another noun": X.assign(plot_id=WHO),
    "two spellings": X.assign(id=np.where(X.index % 2, np.char.add(CODES, " "), CODES)),
    "an index": X.set_index(pd.Index(CODES, name="who")),
    "a level of an index": X.set_index(
        pd.MultiIndex.from_arrays([X.index % 6, WHO], names=["visit", "mouse"])
    ),
    "around specimens": X.assign(sample_id=X.index // 2, patient_id=WHO, visit_id=X.index % 6),
    "crossed with trials": X.assign(dog_id=WHO, trial_id=X.index % 60),
    "within hospitals": X.assign(hospital_id=WHO % 4, patient_no=WHO),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_repeating_identifier_gives_the_groups(form):
    with pytest.warns(lz.DataNotice, match="240 rows come in 40 groups"):
        held = lz.held_out(MEMORY, TABLES[form], Y)
    assert pd.crosstab(held.groups, WHO).astype(bool).sum().eq(1).all()
    assert held.accuracy < NO_SKILL
    fitted = quick_fit(TABLES[form], Y)
    assert fitted.schema_.n_groups == 40 and list(fitted.kinds_) == list(X)


def test_rows_can_be_declared_independent():
    assert lz.held_out(MEMORY, TABLES["text"], Y, groups=False).accuracy > 0.95
    assert not quick_fit(X, Y).fit(TABLES["text"], Y, groups=False).schema_.n_groups


@pytest.mark.parametrize(
    "table",
    [
        X.assign(gender_id=X.index % 2),
        X.assign(subject=np.resize(["maths", "art", "law"], 240)),
        X.assign(visits_per_patient=X.index % 12),
        X.assign(id=X.index),
        X.assign(PT=X.index % 12 + 10),
        pd.concat([X[:120], X[120:].reset_index(drop=True)]),
        X.set_index(pd.Index(X.index % 12 + 2000, name="year")),
    ],
)
def test_what_names_no_subject_gives_no_groups(table):
    assert not quick_fit(table, Y).schema_.n_groups


@pytest.mark.parametrize("cells", [WHO + 100, CODES])
def test_subjects_are_known_under_any_name_if_each_has_one_class(cells):
    assert lz.held_out(MEMORY, X.assign(dog=cells), Y).accuracy < NO_SKILL


def test_neither_the_class_renamed_nor_a_declared_feature_gives_groups():
    species = np.arange(240) % 12
    assert not quick_fit(X.assign(species_id=species), species).schema_.n_groups
    assert not quick_fit(X.assign(region_id=species), Y, kinds={"region_id": "categorical"}).schema_.n_groups


def test_a_row_without_an_identifier_stands_alone():
    table = X.assign(patient_id=np.where(WHO < 2, np.nan, WHO))
    assert quick_fit(table, Y).schema_.n_groups == 38 + 12


@pytest.mark.slow
def test_every_score_keeps_the_subjects_whole(tmp_path):
    table = TABLES["an index"]
    ranking = lz.compare([MEMORY, ExtraTreesClassifier(20)], table, Y)
    assert (ranking["accuracy"] < NO_SKILL).all() and "'who'" in ranking.attrs["method"]
    fitted = lz.GaussianClassifier("tied", random_state=0).fit(table, Y)
    fitted.save(tmp_path / "model.nc")
    assert "grouped" in lz.load(tmp_path / "model.nc").importance(table, Y).attrs["method"]
    with pytest.raises(lz.InputError, match="cannot hold out groups"):
        lz.loo(fitted, table, Y)
    with pytest.raises(lz.InputError, match=r"same value of 'who'.*groups=False"):
        lz.held_out(MEMORY, table, Y, cv=KFold(5, shuffle=True))


def test_a_dask_table_has_the_same_groups():
    fitted = lz.GaussianClassifier("tied", inference="em").fit(dd.from_pandas(TABLES["numbers"], 3), Y)
    assert fitted.schema_.n_groups == 40 and notices(fitted, "groups")


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [[], ["--id", "patient_id"], ["--kind", "continuous"], ["--groups", "none"]]
)
def test_a_file_keeps_its_identifier(flags, tmp_path, capsys):
    TABLES["text"].assign(ill=Y).to_csv(path := tmp_path / "visits.csv", index=False)
    assert main(["fit", str(path), "--model", "llda", "--inference", "em", *flags]) == 0
    out = capsys.readouterr().out
    if "none" in flags:
        assert figure("Accuracy", out) > 0.95 and "Every row was taken as independent" in out
    else:
        assert figure("Accuracy", out) < NO_SKILL and "40 groups by 'patient_id'" in out
    assert lz.held_out(MEMORY, *lz.read_labelled(path)).accuracy < NO_SKILL


@pytest.mark.slow
def test_the_report_opens_with_what_is_independent(tmp_path):
    model = lz.GaussianClassifier("tied", inference="em")
    opening = Page(lz.report(model, TABLES["text"], Y, tmp_path / "a.html", baseline=False)).text(
        "conclusion"
    )
    assert "The 40 groups by 'patient_id' were taken as independent" in opening
    assert "its own intervals are too narrow" in opening


def hospitals(n_sites, size, seed, first=0):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(n_sites), size)
    x = rng.normal(size=(len(site), 3)) + 0.7 * rng.normal(size=(n_sites, 3))[site]
    risk = expit(x[:, 0] + rng.normal(size=n_sites)[site])
    return pd.DataFrame(x).add_prefix("x").assign(clinic=first + site), rng.random(len(site)) < risk, risk


@pytest.mark.parametrize(
    ("n_sites", "size", "question"), [(30, 8, "for new sites"), (4, 60, "for new rows from the same sites")]
)
def test_scores_say_whether_they_are_for_new_sites(n_sites, size, question):
    table, y, _ = hospitals(n_sites, size, 0)
    held = lz.held_out(lz.LogisticClassifier(site="clinic", inference="em"), table, y)
    assert held.method.endswith(question) and (held.groups is not None) == (n_sites == 30)
    pool = lz.AutoClassifier(["lda"], site="clinic", inference="em", random_state=0).fit(table, y)
    assert pool.held_out_.method.endswith(question)
    assert pool.fit_.fold_fits.member_folds.keeps_whole(table["clinic"].to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize("route", ["identifier", "groups", "site"])
def test_the_pool_is_not_sure_of_new_subjects(route):
    new, _, others = visits(300, 1, seed=1, first=1000)
    names = {"identifier": "patient_id", "site": "clinic"}
    table, new = (
        (own.assign(**{names[route]: who}) if route in names else own)
        for own, who in [(X, WHO), (new, others)]
    )
    pool = lz.AutoClassifier(site="clinic" if route == "site" else None, random_state=0)
    found = pool.fit(table, Y, groups=WHO if route == "groups" else None).predict_table(new, intervals="all")
    assert -np.log(found[["p_0", "p_1"]]).mean(axis=None) < 0.8
    assert ((found["lower_1"] < 0.5) & (found["upper_1"] > 0.5)).mean() > 0.8
    held = pool.held_out_
    assert held.log_loss > GUESS - 2 * held.standard_error(held.pointwise["log_probability"])


@pytest.mark.slow
def test_the_pool_covers_the_risk_at_new_sites():
    new, _, risk = hospitals(200, 3, 1, first=100)
    pool = lz.AutoClassifier(site="clinic", random_state=0).fit(*hospitals(12, 60, 0)[:2])
    found = pool.predict_table(new, intervals="all")
    # Twelve sites give their spread to about a fifth, which moves the coverage by about 0.06.
    assert ((found["lower_True"] < risk) & (risk < found["upper_True"])).mean() > 0.9 - 2 * 0.06


@pytest.mark.slow
@pytest.mark.parametrize("model", [lz.LogisticClassifier(), lz.AutoClassifier(["lda"])])
def test_an_empty_row_at_a_new_site_has_a_wide_interval(model):
    table, y, _ = hospitals(12, 30, 0)
    fitted = model.set_params(site="clinic", random_state=0).fit(table, y)
    found = fitted.predict_table(table[:1].assign(x0=np.nan, x1=np.nan, x2=np.nan, clinic=99)).iloc[0]
    assert found["p_True"] == pytest.approx(y.mean()) and found["upper"] - found["lower"] > 0.3

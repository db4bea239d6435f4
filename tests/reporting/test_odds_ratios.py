"""What the report and the command line say of a regression's odds ratios."""

import re

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.cli import main
from tests.models.clinic import QUICK, patients
from tests.reporting.page import Page, numbers

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error:The report's section",
)
X, LATENT = patients(300)
FORMULA = "drug * sex + log(creatinine)"


@pytest.mark.slow
def test_the_report_shows_how_far_shrinkage_moved_an_odds_ratio(tmp_path):
    rng = np.random.default_rng(0)
    table = (
        pd.DataFrame(rng.normal(size=(600, 25))).add_prefix("other").assign(drug=rng.integers(2, size=600))
    )
    y = rng.logistic(size=600) < 1.4 * table["drug"] - 1
    ridge, weak = (lz.LogisticClassifier(shrinkage=name, **QUICK).fit(table, y) for name in ("ridge", "none"))
    lz.report(ridge, table, y, tmp_path / "report.html", cv=2, baseline=False)
    moved = Page(tmp_path / "report.html").tables("sensitivity")[-1].loc["drug"]
    for name, fitted in {"As fitted": ridge, "Weak and fixed": weak}.items():
        assert numbers(moved[name])[0] == pytest.approx(fitted.odds_ratios()["odds_ratio"].iloc[-1], rel=0.05)
    text = (tmp_path / "report.html").read_text()
    assert "The odds ratios are shrunk towards 1" in text and "That of drug (1 against 0) goes from" in text


@pytest.mark.slow
def test_an_ordinal_report_follows_the_formula(tmp_path):
    grade = np.digitize(LATENT, [-1, 1])
    fitted = lz.OrdinalClassifier(formula=FORMULA, site="hospital", **QUICK).fit(X, grade)
    lz.report(fitted, X, grade, tmp_path / "report.html", cv=2)
    page = Page(tmp_path / "report.html")
    assert FORMULA in page.text("model") and "cutpoints[k]" in page.text("model")
    printed = [numbers(cell)[0] for cell in page.tables("features")[-1]["Odds ratio"]]
    np.testing.assert_allclose(
        printed, fitted.odds_ratios().query("feature != 'hospital'")["odds_ratio"], rtol=0.02
    )


@pytest.mark.slow
def test_a_formula_on_the_command_line_prints_its_odds_ratios(tmp_path, capsys):
    X.assign(died=LATENT > 0).to_csv(tmp_path / "trial.csv", index=False)
    assert not main(["fit", str(tmp_path / "trial.csv"), "--formula", FORMULA, "--inference", "em"])
    printed = re.search(r"1 against 0 at sex=male +([\d.]+)", capsys.readouterr().out)[1]
    coef = lz.LogisticClassifier(formula=FORMULA, inference="em").fit(X, LATENT > 0).coef_.iloc[0]
    assert float(printed) == pytest.approx(np.exp(coef["drug"] + coef["drug:sex=male"]), abs=0.006)
    assert main(["fit", str(tmp_path / "trial.csv"), "--formula", FORMULA, "--model", "lda"])
    assert "--formula needs --model logistic" in capsys.readouterr().err

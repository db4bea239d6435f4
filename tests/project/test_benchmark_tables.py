"""The benchmark tables can be built again, and give the peers' published scores."""

import pandas as pd
import pytest

from benchmarks import peers, tables
from benchmarks.data_folder import load_peers

LISTING = pd.read_csv(tables.HERE / "tables.csv", index_col="name")
SCORES = pd.read_csv(tables.HERE / "results" / "peers.csv")


def test_every_listed_table_has_a_recipe_and_scores(tmp_path):
    assert set(LISTING.index) == set(SCORES.dataset)
    assert set(LISTING.index) <= tables.recipes(tables.Sources(tmp_path)).keys()


def test_built_tables_and_folds_give_the_published_scores(tmp_path):
    assert tables.main([str(tmp_path), "--sets", "crabs", "glass2"]) == 0
    (tmp_path / "peers.csv").unlink()
    peers.main([str(tmp_path), "--only", "lda", "gaussian_nb"])
    both = load_peers(tmp_path).merge(SCORES, on=["dataset", "method"])
    assert len(both) == 4
    assert list(both.log_loss_x) == pytest.approx(list(both.log_loss_y), abs=1e-4)


def test_a_source_that_has_changed_is_left_out(tmp_path, capsys):
    (tmp_path / "sources").mkdir()
    (tmp_path / "sources" / "wheat-seeds.csv").write_text("1,2,1\n3,4,2\n")
    assert tables.main([str(tmp_path), "--sets", "seeds", "iris"]) == 1
    assert "Left out seeds: its source no longer gives" in capsys.readouterr().err
    assert not (tmp_path / "seeds.csv").exists() and (tmp_path / "iris.csv").exists()

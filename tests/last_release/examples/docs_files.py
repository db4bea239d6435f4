# %%
from pathlib import Path

import latentzoo as lz
from latentzoo.files import read_features

Path("shore.csv").write_text(
    "Shore survey\n\ntag;length;mass;species\nA1;8,1;1.204,5;blue\nA2;NA;980;orange\nA3;9,6;1.310;\n"
)

table = lz.read_table("shore.csv")  # every column, typed
X, y = lz.read_labelled("shore.csv", target="species", id="tag")  # ready for fit
new = read_features("shore.csv", ["Mass", "Length"], id="tag")  # ready for predict
lz.write_table(X.assign(species=y), "shore.xlsx")

# %%
from pathlib import Path

import latentzoo as lz

Path("wells.csv").write_text("lined,depth,lead,safe\nyes,1,<0.05,y\nno,3+,0.4,n\nyes,2,ND,y\nno,1,0.2,n\n")
X, y = lz.read_labelled("wells.csv", categories=["depth"])  # X has lined, depth and lead

import numpy as np
import pandas as pd

import ctrl_lab
from ctrl_lab.analysis.stats import Interval
from ctrl_lab.papers.findings import Claim
from ctrl_lab.papers.russin2022.geometry import face_distances, face_map, regress
from ctrl_lab.report.page import write_report

RANKS = np.array(np.divmod(np.arange(16), 4))
TRIALS = np.array([(cue, first, second) for cue in (0, 1) for first in range(16) for second in range(16)])
CUES, FACES = TRIALS[:, 0], TRIALS[:, 1:]


def test_an_ideal_map_is_all_2d_and_an_ideal_compression_all_1d():
    whole_map = face_distances(RANKS.T[FACES].reshape(-1, 4), FACES, CUES)
    np.testing.assert_allclose(regress(whole_map, RANKS), [1, 0], atol=1e-5)
    np.testing.assert_allclose(face_map(whole_map[0], RANKS), RANKS.T - 1.5, atol=1e-5)
    compressed = face_distances(RANKS[CUES[:, None], FACES], FACES, CUES)
    np.testing.assert_allclose(regress(compressed, RANKS), [0, 1], atol=1e-5)


def test_a_claim_needs_its_whole_interval_within_the_threshold():
    intervals = [Interval(0.99, 0.98, 1), Interval(0.99, 0.97, 1), Interval(0.99, np.nan, np.nan)]
    assert [Claim("", "", "", one, at_least=0.98).row()["holds"] for one in intervals] == [True, False, False]


def test_the_papers_claims_hold(tmp_path):
    def page():
        return (tmp_path / "report.html").read_text("utf-8")

    ctrl_lab.reproduce("russin2022", seeds=2, first_seed=2000, jobs=1, out=tmp_path)
    assert pd.read_csv(tmp_path / "claims.csv")["holds"].isna().all()
    assert "they need 5 seeds, and have 2" in page()
    ctrl_lab.reproduce("russin2022", seeds=8, first_seed=2000, jobs=1, out=tmp_path)
    claims = pd.read_csv(tmp_path / "claims.csv")
    assert len(claims) == 20
    assert claims.loc[~claims["holds"], "claim"].tolist() == []
    for name in ("figure3", "figure4", "figure5", "face-map"):
        assert (tmp_path / "figures" / f"{name}.pdf").stat().st_size > 5000
    next(tmp_path.glob("runs/*/seed-2007.json")).unlink()  # as if the command had been killed
    write_report(tmp_path)
    assert not (tmp_path / "claims.csv").exists()
    assert "conditions have from 7 to 8 seeds" in page()


def test_a_claim_on_a_plain_number_shows_no_interval():
    rows = [Claim("", "", "", value, at_most=144.3).row() for value in (119.0, 145.0, np.inf)]
    assert [row["holds"] for row in rows] == [True, False, False]
    assert np.isnan([[row["low"], row["high"]] for row in rows]).all()

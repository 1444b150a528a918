import numpy as np
from support import clinics, write_csvs

from fedcd.site.policy import Policy
from fedcd.site.sources import FileSource
from fedcd.study.study_file import Study
from simulations.privacy.alone import lone_patients, measure


def test_a_patient_is_alone_only_in_a_cell_that_was_shown():
    codes = np.array([[0, 0, 1, 1, 1], [0, 0, 0, 1, 255]], np.uint8)
    levels = np.array([2, 2])
    assert lone_patients(codes, levels, [0, 1], np.ones(4)).tolist() == [2, 3]
    assert lone_patients(codes, levels, [0, 1], np.array([2, 0, 0, 1])).tolist() == [3]


def test_only_exact_tables_show_the_one_patient_with_a_level_of_their_own(tmp_path):
    frames = clinics(holes=0)
    frames["site1"].loc[5, "stage"] = 4
    sources = {file.stem: FileSource(file) for file in write_csvs(tmp_path, frames)}
    study = Study(variables={"stage": {"levels": [1, 2, 3, 4]}})
    for policy, alone in ((Policy(release=["tables"]), 1), (Policy(), 0)):
        assert measure(sources, study, policy, max_parents=1)[1:] == (alone, 1200)

"""A damaged file is read, or refused with Hotloop's own error. HOTLOOP_EXAMPLES=20 tries twenty times as many."""

import os
import warnings
from pathlib import Path
from random import Random

import nibabel
import numpy as np
import pytest
from mutations import mutated_bytes, mutated_text

import hotloop
from hotloop.bioheat import read_schedule, read_tissues, read_volume
from hotloop.bioheat.volumes import write_volume
from hotloop.chem.runs.entries import Names
from hotloop.chem.runs.forcing import read_forcing
from hotloop.fuse.plan_file import read_plan
from hotloop.search.problems.flowshop_files import read_times
from hotloop.search.problems.qap_files import read_matrices

COUNT = round(150 * float(os.environ.get("HOTLOOP_EXAMPLES", "1")))
MECHANISM = """\
#DEFVAR A = IGNORE; B = IGNORE;
#EQUATIONS
<R1> A + hv = 2 B : f(TEMP) * SUM([(i * 0.5, i = 1, 3)]);
#INITVALUES CFACTOR = 2.5e13; A = 1e-3;
#INLINE F90_RATES
REAL FUNCTION f(x)
  REAL :: x, a(0:2), b(2, 2)
  DATA b / 2*1., 3., 4. /
  a = x
  a(1:) = a(:1) * b(:, 2)
  f = 0
  DO i = 0, 2
    IF (a(i) > 300) f = f + a(i)**2
  END DO
END
#ENDINLINE
"""
TISSUES = """\
tissue,labels,density_kg_m3,heat_capacity_J_kg_K,conductivity_W_m_K,perfusion_1_s,metabolic_W_m3
air,0 6,1.2,1000,0.027,0,0
"scalp, outer",1,1100,3400,0.37,0.002,1800
"""


def volume():
    image = nibabel.Nifti1Image(np.ones((3, 4, 5), np.uint8), np.diag([1, 1.5, 2.5, 1]))
    image.set_qform(image.affine, 1)
    return image.to_bytes()


def copy_volume(path):
    found = read_volume(path)
    write_volume(Path("copy.nii"), np.zeros(found.data.shape), "", found.grid, found)


def forcing(path):
    return read_forcing(path, Names(hotloop.chem.load("sound.def")))


READERS = {
    "labels.nii": (volume(), copy_volume),
    "tissues.csv": (TISSUES, read_tissues),
    "schedule.csv": ("time_s,scale\n0,1\n300,0.5\n420,0\n", read_schedule),
    "mechanism.def": (MECHANISM, hotloop.chem.load),
    "forcing.csv": ("time_s,TEMP (C),emissions:A (ppb/h)\n0,12.5,0.05\n1800,24,\n3600,13,0.2\n", forcing),
    "taillard.txt": ("4 3 873654221 1278 1232\ntimes :\n54 83 15 71\n79 3 11 99\n16 89 49 15\n", read_times),
    "pairs.txt": ("3 2\n0 5 1 7\n0 4 1 9\n0 3 1 2\n", read_times),
    "qap.dat": ("2\n\n0 1\n1 0\n\n0 5\n5 0\n", read_matrices),
    "plan.toml": ('format = 1\n[windows."main"]\ngroups = [\n["a", "b.x"],\n["c#2"],\n]\n', read_plan),
}


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_raises_nothing_else(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sound.def").write_text(MECHANISM)
    (sample, read), path, refusals = READERS[name], Path(name), 0
    is_text = isinstance(sample, str)
    path.write_bytes(sample.encode() if is_text else sample)
    read(path)
    for seed in range(COUNT):
        random = Random(seed)
        path.write_bytes(mutated_text(sample, random).encode() if is_text else mutated_bytes(sample, random))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", RuntimeWarning)
            try:
                read(path)
            except hotloop.Error as error:
                assert name in str(error), seed
                refusals += 1
    assert refusals

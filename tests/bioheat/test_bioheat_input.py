"""Tables, NIfTI files and arguments: read as meant, or refused with the cause."""

import gzip
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from bioheat_cases import SKIN, TABLE, TISSUES, mixed_block

from hotloop import InputError
from hotloop.bioheat import Focus, Schedule, read_schedule, read_tissues, read_volume, simulate
from hotloop.bioheat.volumes import write_volume

SAVED_AS = {
    "plain": TABLE,
    "windows": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "old mac": TABLE.replace("\n", "\r"),
    "tabs": TABLE.replace(",", "\t"),
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "spaces": TABLE.replace(",", " , "),
    "capitals": TABLE.upper(),
    "title and empty rows": "My tissues, 2nd try\n\n" + TABLE.replace("\nbone", "\n,,,,,,\n\nbone") + ",,,,,,\n",
    "other columns": TABLE.replace("\n", ",note\n"),
}


def write(folder, text):
    path = folder / "table.csv"
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("form", SAVED_AS)
def test_tissue_tables_as_people_save_them(tmp_path, form):
    found = read_tissues(write(tmp_path, SAVED_AS[form]))
    assert [replace(tissue, name=tissue.name.lower(), labels=list(tissue.labels)) for tissue in found] == TISSUES


def test_properties_per_mass_are_converted(tmp_path):
    header = "tissue,labels,density_kg_m3,heat_capacity_J_kg_K,conductivity_W_m_K,perfusion_ml_min_kg,metabolic_W_kg"
    (tissue,) = read_tissues(write(tmp_path, f"{header}\nskin,1 7,1200,3400,0.4,100,1.5\n"))
    assert (tissue.labels, tissue.perfusion, tissue.metabolic) == ((1, 7), pytest.approx(0.002), 1800)
    with pytest.warns(UserWarning, match="table.csv:2: perfusion_ml_min_kg implies perfusion_1_s = 0.002"):
        (tissue,) = read_tissues(write(tmp_path, f"{header},perfusion_1_s\nskin,1,1200,3400,0.4,100,1.5,0.005\n"))
    assert tissue.perfusion == 0.005


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("conductivity_W_m_K", "k", "lacks these columns: conductivity_W_m_K"),
        ("0.32", "high", ":3: conductivity_W_m_K is 'high'"),
        ("0.32", "", ":3: conductivity_W_m_K is empty"),
        ("0.32", "nan", ":3: conductivity_W_m_K is 'nan'"),
        ("0.32", "-0.32", ":3: the conductivity of 'bone' must be at least 0"),
        ("0.32", "0,32", ":3: the row has more cells"),
        ("1900", '"1,900"', ":3: density_kg_m3 is '1,900'"),
        ("1900", "1.9", ":3: density_kg_m3 is 1.9, which is too small"),
        ("bone,2", "bone,1", ":3: label 1 belongs to both 'skin' and 'bone'"),
        ("bone,2", "skin,2", ":3: two tissues are named 'skin'"),
        ("bone,2", "bone,2.5", ":3: labels is '2.5'"),
        pytest.param("bone,2", "bone," + "9" * 5000, ":3: labels is '999", id="endless label"),
        ("0.32", "1e300", ":3: the conductivity of 'bone' is too large"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_tissues(write(tmp_path, TABLE.replace(old, new)))


def test_a_schedule_holds_each_scale_until_the_next(tmp_path):
    schedule = read_schedule(write(tmp_path, "Time (s);Scale\n5;1\n60;1\n60;0,5\n"))
    assert [schedule.scale_at(time) for time in (0, 5, 59.9, 60, 1000)] == [0, 1, 1, 0.5, 0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n60,0\n", "lacks these columns: time_s or time, scale"),
        ("time_s,scale\n", "no rows"),
        ("time_s,scale\n60,1\n30,0\n", ":3: a schedule's times must be in order"),
        ('time_s,scale,note\n0,1,"on\n60,0,off\n', ':2: a cell opens with " and is never closed'),
        ("time_s,scale\n0,1e300\n", ":2: a schedule's scale is too large"),
        ("time_s,scale\n0,-1\n", ":2: a schedule's scale must be at least 0"),
        ("time_s;scale\n0;0,5\n1.200;0\n", ":3: time_s is '1.200', but other numbers have a decimal comma"),
    ],
)
def test_a_faulty_schedule_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_schedule(write(tmp_path, text))


def nifti(path, shape=(4, 5, 6), affine=None, unit="mm"):
    image = nibabel.Nifti1Image(np.ones(shape, np.uint8), np.eye(4) if affine is None else affine)
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(path)
    return path


@pytest.mark.parametrize(("unit", "size"), [("mm", 1), ("unknown", 1), ("meter", 1e-3), ("micron", 1e3)])
def test_voxels_are_read_in_the_files_unit(tmp_path, unit, size):
    millimetres = read_volume(nifti(tmp_path / "mm.nii", affine=np.diag([1, 2, 3, 1])))
    path = nifti(tmp_path / "a.nii.gz", (4, 5, 6, 1), np.diag([size, 2 * size, 3 * size, 1]), unit)
    assert read_volume(path, like=millimetres).grid.spacing == pytest.approx([1, 2, 3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (4, 5, 7)}, "not on the grid .* 4 x 5 x 7 voxels, not 4 x 5 x 6"),
        ({"affine": np.diag([1, 1, 2, 1])}, r"not on the grid .* \(1, 1, 2\) mm"),
        ({"affine": np.diag([-1, 1, 1, 1])}, "not on the grid .* origin or orientation"),
        ({"affine": np.eye(4) + 0.5 * np.eye(4, k=3)}, "not on the grid .* 0.5 mm"),
        ({"affine": np.eye(4) + 0.3 * np.eye(4, k=1)}, "right angles"),
        ({"shape": (4, 5, 6, 2)}, "three dimensions"),
    ],
)
def test_a_map_on_another_grid_is_refused(tmp_path, options, message):
    labels = read_volume(nifti(tmp_path / "labels.nii"))
    with pytest.raises(InputError, match=message):
        read_volume(nifti(tmp_path / "power.nii", **options), like=labels)


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz"])
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_truncated_volume_is_refused(tmp_path, name, share):
    path = nifti(tmp_path / name, (90, 90, 90))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read_volume(path)


def test_damage_in_a_compressed_volume_is_refused(tmp_path):
    content = bytearray(gzip.compress(nifti(tmp_path / "a.nii", (40, 40, 40)).read_bytes(), compresslevel=0))
    content[5000] = 2
    (path := tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"cannot read .*a\.nii\.gz.*CRC"):
        read_volume(path)


def with_field(path, field, value):
    content = path.read_bytes()
    header = np.frombuffer(content, nibabel.nifti1.header_dtype, 1).copy()
    header[field] = value
    path.write_bytes(header.tobytes() + content[header.nbytes :])
    return path


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    path = with_field(nifti(tmp_path / "a.nii"), "dim", [3, 30000, 30000, 30000, 1, 1, 1, 1])
    with pytest.raises(InputError, match="holds 472 bytes, and its header calls for 27,000,000,000,352"):
        read_volume(path)


@pytest.mark.parametrize("quaternion", [0, 7, np.nan])
def test_results_keep_the_place_whatever_the_unused_transform_holds(tmp_path, quaternion):
    affine = np.array([[0, -2, 0, 5], [1, 0, 0, 6], [0, 0, -3, 7], [0, 0, 0, 1]])
    labels = read_volume(with_field(nifti(tmp_path / "a.nii", affine=affine), "quatern_b", quaternion))
    write_volume(tmp_path / "b.nii", labels.data, "", labels.grid, labels)
    assert (read_volume(tmp_path / "b.nii").affine == affine).all()


def test_results_keep_a_place_that_only_the_quaternion_gives(tmp_path):
    image = nibabel.Nifti1Image(np.ones((4, 5, 6), np.uint8), None)
    image.set_qform(affine := np.array([[0, -2, 0, 5], [1, 0, 0, 6], [0, 0, -3, 7], [0, 0, 0, 1]]), 1)
    image.to_filename(tmp_path / "a.nii")
    labels = read_volume(tmp_path / "a.nii")
    write_volume(tmp_path / "b.nii", labels.data, "", labels.grid, labels)
    assert read_volume(tmp_path / "b.nii").affine == pytest.approx(affine, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tissues": TISSUES[2:]}, "no tissue for labels 1, 2 "),
        ({"tissues": [*TISSUES, replace(SKIN, name="fat")]}, "label 1 belongs to both"),
        ({"labels": mixed_block() / 2}, "whole numbers, but the volume holds 0.5"),
        ({"labels": mixed_block() * 0}, "holds no tissue"),
        ({"labels": mixed_block()[0]}, "three dimensions"),
        ({"power": np.ones((3, 3, 3))}, "not on the grid of the labels"),
        ({"power": np.nan}, "the power map is nan at voxel"),
        ({"sar": -1}, "the SAR map is -1 at voxel"),
        ({"power": 1, "sar": 1}, "one source"),
        ({"focus": Focus((99, 0, 0), 5, 1)}, r"the focus \(99, 0, 0\) is outside the volume"),
        ({"schedule": Schedule([0], [1])}, "needs a source"),
        ({"probes": [(0, 0, 0)]}, "is in air"),
        ({"probes": [(-1, 0, 0)]}, "outside the volume"),
        ({"duration": -1}, "duration must be at least 0"),
        ({"duration": np.inf}, "duration must be a finite number"),
        ({"h": -1}, "h must be at least 0"),
        ({"initial": "warm"}, "'steady' or a temperature"),
        ({"initial": np.nan}, "must be finite"),
        ({"spacing": (1, 0, 1)}, "spacing must be"),
        ({"spacing": 1e-3, "duration": 600}, "check the units of the voxel size"),
    ],
)
def test_bad_arguments_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        simulate(**{"labels": mixed_block(), "tissues": TISSUES, "duration": 1, **options})

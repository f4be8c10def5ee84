import contextlib

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyinfer import InputError
from pyinfer.readers.covariance import read_covariance
from pyinfer.science.expansion import distance_modulus
from pyinfer.science.readers.lightcurves import JLA_LIGHT_CURVES, read_light_curves
from pyinfer.science.readers.radon import read_homes
from pyinfer.science.readers.supernovae import JLA_BINNED, jla_binned, read_moduli
from pyinfer.science.supernovae import SupernovaModel

Z, MU, ERROR = [0.02, 0.1, 0.35, 0.8], [34.7, 38.3, 41.35, 43.5], [0.15, 0.12, 0.1, 0.2]
MATRIX = np.diag(np.square(ERROR)) + 0.001
ROWS = [["z", "mu", "dmu"], *zip(Z, MU, ERROR, strict=True)]
HOMES = [["county", "basement", "log_uranium", "log_radon"], ["Lac qui Parle", 1, 0.3, 1.5], ["Aitkin", 0, -0.6, 0.8]]
HOMES += [["Aitkin", 1, -0.6, 1.1], ["Crow Wing", 1, -0.4, 0.25]]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def save(content, name="table.txt"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return save


@st.composite
def as_saved(draw, rows, separators=",;\t| "):
    """The rows as some person or program might save them."""
    separator = draw(st.sampled_from(separators))
    comma = separator != "," and draw(st.booleans())
    case, quoted = draw(st.sampled_from([str, str.upper, str.title])), draw(st.booleans())
    number = draw(st.sampled_from([repr, "{:.12e}".format]))

    def cell(value):
        text = case(value) if isinstance(value, str) else number(value).replace(".", "," if comma else ".")
        return f'"{text}"' if quoted or (separator == " " and " " in text) else text

    lines = [separator.join(map(cell, row)) for row in rows]
    if draw(st.booleans()):
        lines.insert(draw(st.integers(0, len(lines))), draw(st.sampled_from(["", separator * 2, "# a remark"])))
    title = draw(st.sampled_from([[], ["Survey results"], ["Table 2: data of 2014", ""]]))
    newline = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return (newline.join(title + lines) + newline).encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))


@settings(max_examples=200)
@given(as_saved(ROWS))
def test_any_ordinary_form_of_a_table_reads_the_same(write, content):
    data = read_moduli(write(content))
    assert np.allclose([data.z, data.magnitude, data.cholesky], [Z, MU, ERROR], rtol=1e-11)


@settings(max_examples=200)
@given(
    st.sampled_from([MATRIX.tolist(), MATRIX.reshape(-1, 1).tolist(), [[4], *MATRIX.reshape(-1, 1).tolist()]]).flatmap(
        as_saved
    )
)
def test_any_ordinary_form_of_a_matrix_reads_the_same(write, content):
    assert read_covariance(write(content), 4) == pytest.approx(MATRIX, rel=1e-11)


@given(as_saved(HOMES))
def test_any_ordinary_form_of_the_homes_reads_the_same(write, content):
    homes = read_homes(write(content))
    assert (homes.county.tolist(), homes.log_radon.tolist()) == ([2, 0, 0, 1], [1.5, 0.8, 1.1, 0.25])


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_cell_is_refused_and_never_misread(write, data):
    row, column = data.draw(st.integers(1, 4)), data.draw(st.integers(0, 2))
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = data.draw(st.sampled_from(["", "NaN", "n/a", "#N/A", "1.2.3", "?", "inf"]))
    with pytest.raises(InputError, match=r"table\.txt"):
        read_moduli(write(data.draw(as_saved(rows))))


@settings(max_examples=300)
@given(st.data())
def test_damaged_bytes_never_give_a_traceback(write, data):
    rows, read = data.draw(
        st.sampled_from(
            [
                (ROWS, read_moduli),
                (ROWS, read_light_curves),
                (HOMES, read_homes),
                (MATRIX.tolist(), lambda p: read_covariance(p, 4)),
            ]
        )
    )
    content = data.draw(as_saved(rows))
    start = data.draw(st.integers(0, len(content)))
    damaged = content[:start] + data.draw(st.binary(max_size=4)) + content[start + data.draw(st.integers(0, 200)) :]
    name = data.draw(st.sampled_from(["table.txt"] * 5 + ["table.xlsx", "table.npz"]))
    with contextlib.suppress(InputError):
        assert read(write(damaged, name)) is not None


def test_workbooks_and_pandas_files(tmp_path):
    book = openpyxl.Workbook()
    for row in [["My supernovae"], [], *ROWS]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    pd.DataFrame(ROWS[1:], columns=["Redshift", "mu (mag)", "mu_err"]).to_csv(tmp_path / "table.csv")
    pd.DataFrame(MATRIX).to_csv(tmp_path / "cov.csv")
    np.save(tmp_path / "cov.npy", MATRIX)
    for table, cov in ("table.xlsx", "cov.csv"), ("table.csv", "cov.npy"):
        data = read_moduli(tmp_path / table, tmp_path / cov)
        assert data.magnitude.tolist() == MU
        assert data.cholesky @ data.cholesky.T == pytest.approx(MATRIX)


def matrix_text(matrix, first="4"):
    return "\n".join([first, *map(str, np.ravel(matrix))])


@pytest.mark.parametrize("first", ["4", "COV", "4 4", ""])
def test_what_may_stand_above_a_matrix(write, first):
    assert read_covariance(write(matrix_text(MATRIX, first)), 4) == pytest.approx(MATRIX)


def test_cosmomc_tables_add_their_errors_to_the_matrix(write):
    lines = ["#name zcmb zhel dz mb dmb x1 dx1 color dcolor biascor"]
    lines += [f"sn{z} {z} {z + 0.001} 0 {mu - 19} {error} 0 0 0 0" for z, mu, error in ROWS[1:]]
    data = read_moduli(write("\n".join(lines)), write(matrix_text(MATRIX), "cov.txt"))
    assert data.cholesky @ data.cholesky.T == pytest.approx(MATRIX + np.diag(np.square(ERROR)))
    assert data.z_helio == pytest.approx(data.z + 0.001)
    assert SupernovaModel(data).target.names == ["omega_m", "magnitude_offset"]


def test_pantheon_layout(write):
    lines = ["CID zHD zCMB zHEL m_b_corr m_b_corr_err_DIAG MU_SH0ES c x1 mB"]
    lines += [f"2011fe {z} 9 {z} {mu - 19} 0.9 {mu} 0.1 -0.5 9" for z, mu in zip([0.005, *Z[1:]], MU, strict=True)]
    lopsided = MATRIX + 3e-8 * np.tri(4)
    data = read_moduli(write("\n".join(lines)), write(matrix_text(lopsided), "cov.txt"))
    assert (data.z.tolist(), data.source["rows"], data.source["cuts"]) == (Z[1:], 3, "zHD > 0.01, of 4 rows")
    assert data.cholesky @ data.cholesky.T == pytest.approx(MATRIX[1:, 1:], abs=1e-7)


def test_des_layout(write, tmp_path):
    lines = ["# zHD = redshift", "VARNAMES: CID zHD zHEL MU MUERR"] + [
        f"SN: a {z} {z} {mu} {e}" for z, mu, e in ROWS[1:]
    ]
    np.savez(tmp_path / "cov.npz", nsn=[4], cov=np.linalg.inv(MATRIX)[np.triu_indices(4)])
    data = read_moduli(write("\n".join(lines)), tmp_path / "cov.npz")
    assert data.cholesky @ data.cholesky.T == pytest.approx(MATRIX)


def test_the_order_of_rows_changes_nothing(write):
    lines = JLA_BINNED[0].read_text().splitlines()[1:]
    shuffled = read_moduli(write("\n".join(np.random.default_rng(1).permutation(lines))), bins_of_jla=True)
    values = [SupernovaModel(data).target.log_prob([0.3, 0.2]) for data in (shuffled, jla_binned())]
    assert values[0] == pytest.approx(values[1])


def test_a_repeated_redshift_is_two_measurements(write):
    twice = read_moduli(write("z mu dmu\n0.1 38.3 0.2\n0.5 42.2 0.1\n0.1 38.3 0.2\n"))
    once = read_moduli(write(f"z mu dmu\n0.1 38.3 {0.2 / 2**0.5}\n0.5 42.2 0.1\n"))
    assert SupernovaModel(twice).target.log_prob([0, 0]) == pytest.approx(SupernovaModel(once).target.log_prob([0, 0]))


GOOD = "z mu\n" + "\n".join(f"{z} {mu}" for z, mu in zip(Z, MU, strict=True))


@pytest.mark.parametrize(
    ("table", "matrix", "message"),
    [
        (GOOD.replace("0.1 ", "0 "), MATRIX, r"table.txt, row 2 \(line 3\): z \('0'\) must be above zero"),
        (GOOD.replace(" 41.35", ""), MATRIX, r"table.txt, row 3 \(line 4\): a value is missing"),
        (GOOD, np.eye(3), "cov.txt: size mismatch: it holds a 3 x 3 matrix, but the table has 4 rows"),
        (GOOD, MATRIX + 0.005 * np.tri(4, k=-3), "cov.txt, row 1, column 4: the matrix is not symmetric"),
        (GOOD, MATRIX - np.diag([0, 0, 1, 0]), "cov.txt, row 3: the matrix is not positive definite"),
        (GOOD, np.where(np.eye(4), MATRIX, np.nan), "cov.txt, row 1, column 2: the value is missing"),
        (GOOD, None, "--cov"),
        (GOOD.replace("38.3", "99.99"), MATRIX, "row 2 .*Hubble line"),
        (GOOD.replace("38.3", "0"), MATRIX, "row 2 .*Hubble line"),
        (GOOD, np.linalg.inv(MATRIX), "looks like an inverse"),
        ("z,error,mu\n0.1,0.001,38.3\n0.2,0.001,40", None, "no column holds usable errors"),
        ("# zspec DM variance\n0.1 38.3 0.01\n0.2 40 0.01", None, "the columns are zspec, DM, variance"),
        (GOOD.replace("z mu", "a b"), MATRIX, "expected a redshift"),
        ("\n".join(" ".join(map(str, row)) for row in ROWS), MATRIX / 100, "not the total covariance"),
        (JLA_LIGHT_CURVES.read_text(), None, "row 1 .*not standardised; fit them with jla-lightcurve"),
        ("", None, "no rows of numbers"),
    ],
    ids=range(16),
)
def test_refusals_name_the_file_row_and_cause(write, table, matrix, message):
    cov = None if matrix is None else write(matrix_text(matrix, str(len(matrix))), "cov.txt")
    with pytest.raises(InputError, match=message):
        read_moduli(write(table), cov)


def test_light_curves_need_a_header(write):
    header, *lines = JLA_LIGHT_CURVES.read_text().splitlines()
    with pytest.raises(InputError, match=r"no header.*zcmb, mb, x1, color, 3rdvar"):
        read_light_curves(write("\n".join(lines)))
    from_r = "\n".join(
        [
            ",".join(f'"{name}"' for name in header[1:].replace("3rdvar", "X3rdvar", 1).split()),
            *(",".join(line.split()) for line in lines),
        ]
    )
    assert np.array_equal(read_light_curves(write(from_r)).host_mass, read_light_curves().host_mass)


def test_the_floor_outranks_the_surveys_own_basement_column(write):
    homes = read_homes(write("county,floor,basement,Uppm,log_radon\nA,0,N,2.0,1.1\nb ,1,Y,1.0,0.5\nB,0,Y,1.0,0.7"))
    assert (homes.basement.tolist(), homes.county.tolist()) == ([1, 0, 1], [0, 1, 1])
    assert homes.log_uranium[0] == np.log(2)


def test_a_pickled_matrix_is_not_loaded(tmp_path):
    np.save(tmp_path / "cov.npy", np.array([{}], dtype=object))
    with pytest.raises(InputError, match="cannot be read"):
        read_covariance(tmp_path / "cov.npy", 1)


def test_too_large_a_matrix_is_refused_before_it_is_read(tmp_path):
    with pytest.raises(InputError, match="above the limit"):
        read_covariance(tmp_path / "never opened", 50_000)


@pytest.mark.parametrize("header", ["z,sigma(z),mu,d(mu)", "z (CMB),z (helio),μ,σ_μ", "z,err,mu (mag),err"])
def test_the_right_column_is_taken_for_the_errors(write, header):
    rows = [f"{z},{z},{mu},{error}" for z, mu, error in ROWS[1:]]
    assert read_moduli(write("\n".join([header, *rows, "Mean,0.3,39,0.1"]))).cholesky.tolist() == ERROR


def test_a_labelled_matrix_follows_its_labels(tmp_path):
    names = ["sn a", "sn b", "sn c", "sn d"]
    pd.DataFrame({"name": names, "z": Z, "mu": MU}).to_csv(tmp_path / "table.csv", index=False)
    pd.DataFrame(MATRIX, names, names).iloc[::-1, ::-1].to_csv(tmp_path / "cov.csv")
    factor = read_moduli(tmp_path / "table.csv", tmp_path / "cov.csv").cholesky
    assert factor @ factor.T == pytest.approx(MATRIX)


def test_marks_for_missing_values_are_refused(write):
    with pytest.raises(InputError, match=r"row 1 .*color"):
        read_light_curves(write(JLA_LIGHT_CURVES.read_text().replace("-0.012353", "-9")))
    with pytest.raises(InputError, match=r"row 3 .*log_radon"):
        read_homes(write("\n".join(",".join(map(str, row)) for row in HOMES).replace("1.1", "-999")))


@pytest.mark.parametrize("names", [["sn a", "sn b", "sn c", "sn d"], [1021, 1007, 1300, 1014]])
@pytest.mark.parametrize("sides", [{}, {"index": False}, {"index_label": "name"}])
def test_labels_in_any_case_on_either_side_of_a_matrix(tmp_path, names, sides):
    table, cov, labels = tmp_path / "table.csv", tmp_path / "cov.csv", [str(name).upper() for name in names]
    pd.DataFrame({"name": names, "z": Z, "mu": MU}).to_csv(table, index=False)
    pd.DataFrame(MATRIX, labels, labels).iloc[::-1, ::-1].to_csv(cov, **sides)
    factor = read_moduli(table, cov).cholesky
    assert factor @ factor.T == pytest.approx(MATRIX)
    cov.write_text(cov.read_text().replace(labels[1], labels[1] + "9"))
    with pytest.raises(InputError, match="match only some"):
        read_moduli(table, cov)


@pytest.mark.parametrize(
    "header", ["My supernova sample", "Supernovae at low redshift from my thesis", "redshift, distance modulus, error"]
)
def test_what_people_give_savetxt_as_a_header(tmp_path, header):
    np.savetxt(tmp_path / "table.txt", ROWS[1:], header=header)
    assert read_moduli(tmp_path / "table.txt").cholesky == pytest.approx(ERROR)


NAMED = [["name", *ROWS[0]], *([f"SN{i + 2}", *row] for i, row in enumerate(ROWS[1:]))]


@given(st.data())
def test_a_row_that_has_lost_all_its_values_is_refused_wherever_it_stands(write, data):
    lost = ["SN1", *[data.draw(st.sampled_from(["NA", "nan", "", "-", "?", "#N/A", "failed"]))] * 3]
    place = data.draw(st.integers(1, len(NAMED)))
    with pytest.raises(InputError, match=f"row {place} "):
        read_moduli(write(data.draw(as_saved([*NAMED[:place], lost, *NAMED[place:]], ",;\t"))))


@pytest.mark.parametrize(
    "units", [["", "", "mag", "mag"], ["-", "-", "[mag]", "[mag]"], ["---"] * 4, ["id", "none", "mag", "mag"]]
)
def test_units_and_notes_are_not_rows(write, units):
    rows = [NAMED[0], units, *NAMED[1:], ["Source: our paper of 2014", "", "", ""]]
    assert read_moduli(write("\n".join(",".join(map(str, row)) for row in rows))).z.tolist() == Z


@pytest.mark.parametrize(
    ("column", "labels"), [("state", ("Lake (IN)", "Lake (MN)")), ("FIPS", ("Lake (IN)", "Lake (MN)"))]
)
def test_two_counties_of_one_name_are_kept_apart(write, column, labels):
    homes = read_homes(
        write(f"{column},county,floor,log_radon\nMN,Lake,0,1\nmn,Lake,1,2\nIN,Lake,0,1.5\nIN,B,1,3"), False
    )
    assert (homes.counties, homes.county.tolist()) == (("B", *labels), [2, 2, 1, 0])


def survey(count=300):
    rng = np.random.default_rng(1)
    z = np.sort(rng.uniform(0.012, 1.2, count))
    errors = np.hypot(0.004 / z, rng.uniform(0.1, 0.3, count))
    table = pd.DataFrame({"CID": rng.permutation(count), "zHD": z, "zHEL": z})
    return table, rng.normal(distance_modulus(z, 0.3, 0.7), errors), errors, 4e-4 * np.outer(z, z)


@pytest.mark.parametrize("names", [("MU", "MUERR", 1.0), ("m_b_corr", "m_b_corr_err_DIAG", 1.4)])
def test_a_table_sorted_without_its_matrix_is_refused(tmp_path, names):
    table, moduli, errors, systematics = survey()
    table[names[0]], table[names[1]] = moduli, errors * names[2]
    np.save(tmp_path / "cov.npy", systematics + np.diag(errors**2))
    table.to_csv(tmp_path / "table.csv", index=False)
    assert read_moduli(tmp_path / "table.csv", tmp_path / "cov.npy").z.size == 300
    for order in table.sort_values("CID"), table[::-1], table.sort_values(names[0]):
        order.to_csv(tmp_path / "table.csv", index=False)
        with pytest.raises(InputError, match="not in the same order"):
            read_moduli(tmp_path / "table.csv", tmp_path / "cov.npy")


def test_the_matrix_of_des_2024_adds_to_its_errors(tmp_path):
    table, moduli, errors, systematics = survey()
    table.assign(MU=moduli, MUERR_FINAL=errors).to_csv(tmp_path / "table.csv", index=False)
    assert "leave out systematics" in read_moduli(tmp_path / "table.csv").source["caveats"][0]
    for matrix in systematics, systematics + np.diag(errors**2):
        np.save(tmp_path / "cov.npy", matrix)
        factor = read_moduli(tmp_path / "table.csv", tmp_path / "cov.npy").cholesky
        assert factor @ factor.T == pytest.approx(systematics + np.diag(errors**2))

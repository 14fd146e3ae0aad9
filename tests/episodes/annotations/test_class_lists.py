import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from episodes.errors import InputError
from episodes.masks.class_names import read_names

BY_INDEX = {0: "background", 1: "cell", 2: "cell wall"}
BY_COLOUR = {0: "background", 0xFF0000: "cell", 0x0080FF: "cell wall"}


def names_in(folder, text):
    (folder / "classes.txt").write_text(text, encoding="utf-8")
    return read_names(folder / "classes.txt")


@pytest.mark.parametrize(
    "text",
    [
        "name,id\nbackground,0\ncell,1\ncell wall,2",
        "id,name,notes\n0,background,\n1,cell,round\n2,cell wall,",
        "Pixel Value, Class\n0, background\n1, cell\n2, cell wall",
        'My classes;;\n;;\n"Name";"Index";\n"cell";1.0;\ncell wall;2;\nbackground;0;\n;;',
        "notes\tlabel\tclass\n\t0\tbackground\n\t1\tcell\nthin\t2\tcell wall",
        "id,value,name\n7,0,background\n8,1,cell\n9,2,cell wall",
        "id,name,color\n0,background,black\n1,cell,red\n2,cell wall,red",
        "Wert;Klasse\n0;background\n1;cell\n2;cell wall",
        "id name\n0 background\n1. cell\n2: cell wall",
        "Classes of 2024\n0 background\n1 cell\n2 cell wall",
        '0,"background"\n1,"cell"\n2,"cell wall"',
        "cell wall,2\ncell,1\nbackground,0",
        "cell 1\nbackground 0\ncell wall 2",
        "background: 0\ncell: 1\ncell wall: 2",
        "background:::\ncell:::\ncell wall:::",
        "Class name\nbackground\ncell\ncell wall",
        '"background",\n"cell",\n,\n"cell wall",',
    ],
)
def test_names_by_index(tmp_path, text):
    names = names_in(tmp_path, text)
    assert (names.by_index, names.by_colour) == (BY_INDEX, {})


@pytest.mark.parametrize(
    "text",
    [
        "name,r,g,b\nbackground,0,0,0\ncell,255,0,0\ncell wall,0,128,255",
        "Blue;Green;Red;Class;Count\n0;0;0;background;9\n0;0;255;cell;9\n255;128;0;cell wall;9",
        'name,r,g,b\nbackground,0.0,0.0,0.0\ncell,255.0,0.0,0.0\n"cell\nwall",0.0,128.0,255.0',
        "hex,label\n000000,background\n#FF0000,cell\n0080ff,cell wall",
        'name,colour\nbackground,"(0, 0, 0)"\ncell,"255,0,0"\ncell wall,[0 128 255]',
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncell:255,0,0:core,rim:\ncell wall:0,128,255::",
        "0 0 0\tbackground\n255 0 0\t\tcell\n0 128 255\tcell wall",
        "background 0,0,0\ncell 255,0,0\ncell wall 0,128,255",
    ],
)
def test_names_by_colour(tmp_path, text):
    names = names_in(tmp_path, text)
    assert (names.by_index, names.by_colour) == ({}, BY_COLOUR)


@pytest.mark.parametrize(
    "text",
    [
        "id,name,r,g,b\n0,background,0,0,0\n1,cell,255,0,0\n2,cell wall,0,128,255",
        "0 background #000000\n1 cell #ff0000\n2 cell wall #0080ff",
        "background:0,0,0::\ncell:255,0,0::\ncell wall:0,128,255::",
    ],
)
def test_a_table_with_both_serves_either_kind_of_mask(tmp_path, text):
    names = names_in(tmp_path, text)
    assert (names.by_colour, names.for_indices().by_index, names.for_indices().by_colour) == (BY_COLOUR, BY_INDEX, {})


@pytest.mark.parametrize(
    "lines",
    [
        ["background", "grade 1", "grade 2"],
        ["grade 0", "grade 1"],
        ["background", "1 euro", "2 euro"],
        ["sky", "type 1", "zone 2"],
        ["background", "chair, armchair", "table"],
        ["type 2"],
        ["label"],
    ],
)
def test_numbers_and_commas_may_be_part_of_plain_names(tmp_path, lines):
    assert names_in(tmp_path, "\n".join(lines)).by_index == dict(enumerate(lines))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,background,none\n1,cell,round", "looks like a table"),
        ("0, background, none\n1, cell, round", "looks like a table"),
        ("name,notes\ncell,round\nwall,thin", "looks like a table"),
        ("background,cell,wall", "looks like a table"),
        ("0 background\n1 cell\nwall", "'wall' are not understood"),
        ("background\ncell #ff0000\nwall", "looks like a table"),
        ("id,name\n0,background\n,cell", "', cell' has no whole number"),
        ("id,name\n0,background\n1,", "has no name"),
        ("name,r,g,b\ncell,256,0,0", "no colour"),
        ("cell 256 0 0", "from 0 to 255"),
        ("name,id,trainId\nroad,7,0\ncar,26,13", "'id' and 'trainId'"),
        ("My cells\nbackground\ncell", "could be a title"),
        (",,\n;;", "names no class"),
    ],
)
def test_a_table_that_is_not_understood_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        names_in(tmp_path, text)
    assert "classes.txt" in str(refusal.value)


@given(
    names=st.lists(st.from_regex(r"[a-zé][a-z ,;\"']{0,8}[xyz]", fullmatch=True), min_size=1, max_size=5, unique=True),
    columns=st.permutations(["Index", "Name", "Notes"]),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from([[], [["Legend, 2nd draft"], []]]),
)
def test_any_spreadsheet_gives_its_names(tmp_path_factory, names, columns, delimiter, quoting, above):
    rows = [{"Index": 3 * place, "Name": name, "Notes": "a, b; c"} for place, name in enumerate(names)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([*above, columns, *([row[column] for column in columns] for row in rows)])
    found = names_in(tmp_path_factory.mktemp("table"), text.getvalue())
    assert found.by_index == {row["Index"]: row["Name"] for row in rows}


def test_indices_may_have_an_exponent_but_need_names(tmp_path):
    table = tmp_path / "classes.csv"
    table.write_text("id,name\n1.0e+00,seed\n1.2E+01,husk\n")
    assert read_names(table).by_index == {1: "seed", 12: "husk"}
    table.write_text("Pixel Value\n0\n1\n2\n")
    with pytest.raises(InputError, match="'Pixel Value', but no names"):
        read_names(table)


@pytest.mark.parametrize(
    "text",
    [
        "0 - Clear Label\n1 - left lung\n2 - heart",
        '####\n# IDX -R- -G- -B- -A-- VIS MSH LABEL\n    0   0   0   0   0  0  0  "Clear Label"\n'
        '    1 255   0   0   1  1  1  "left lung"\n    2   0 255   0 0.5  1  1  "heart"',
    ],
)
def test_dashes_and_the_columns_of_itk_snap_are_no_part_of_a_name(tmp_path, text):
    (tmp_path / "classes.txt").write_text(text)
    assert read_names(tmp_path / "classes.txt").for_indices().by_index == {0: "Clear Label", 1: "left lung", 2: "heart"}

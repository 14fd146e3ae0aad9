from episodes.annotations import describe_shares


def test_each_class_the_background_and_ignored_pixels_get_a_line():
    assert describe_shares(["road", "speck"], [2500, 1], background=7499, ignored=0) == [
        "road: 25.0% of the pixels",
        "speck: under 0.1% of the pixels",
        "background: 75.0% of the pixels",
        "ignored: none of the pixels",
    ]

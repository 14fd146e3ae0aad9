from concurrent.futures import ThreadPoolExecutor

import pytest

from episodes.option_names import options_as_flags, spell_option


@pytest.mark.parametrize(
    ("option", "keyword", "flag"),
    [
        (("mask_values", "objects"), 'mask_values="objects"', "--mask-values objects"),
        (("background", "#440154"), 'background="#440154"', "--background '#440154'"),
        (("ignore_index", 0), "ignore_index=0", "--ignore-index 0"),
        (("nshot", 1), "nshot=1", "--nshot 1"),
        (("overwrite", True), "overwrite=True", "--overwrite"),
        (("datapath",), "`datapath`", "--datapath"),
    ],
)
def test_an_option_is_a_flag_only_while_the_command_line_runs_and_then_in_every_thread(option, keyword, flag):
    with options_as_flags(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(spell_option, *option).result() == flag
    assert spell_option(*option) == keyword

import pytest

from audit.text import revealed


@pytest.mark.parametrize("hidden", "\u200b\u202e\u034f\u115f\u2800\u3164\ufe0f\uffa0\U000e0100", ids=ascii)
def test_a_character_that_draws_nothing_is_spelt_out(hidden):
    assert revealed(f"DE{hidden}89") == f"DE⟨U+{ord(hidden):04X}⟩89"


def test_ordinary_text_and_an_emojis_own_selector_are_left_alone():
    assert revealed("Grüße 한글 \u2764\ufe0f") == "Grüße 한글 \u2764\ufe0f"
    assert revealed("\u2764\ufe0f\ufe0f").endswith("⟨U+FE0F⟩")

from hermesctl.fleet.media import Medium


def test_an_extra_counts_as_soon_as_it_is_installed(tmp_path, monkeypatch):
    voice = Medium("voice", "speech", "built-in", module="a_new_voice")
    assert not voice.is_set_up({})
    (tmp_path / "a_new_voice.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert voice.is_set_up({})

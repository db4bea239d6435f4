import warnings

import pytest

import latentzoo as lz


@pytest.fixture(autouse=True)
def unexpected_warnings_fail():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


@pytest.fixture(params=["arrow", "row_by_row"])
def either_parser(request, monkeypatch):
    """Run a test once as usual and once with the fast parser switched off."""
    if request.param == "row_by_row":
        monkeypatch.setattr("latentzoo.files.delimited._read_with_arrow", lambda *_: None)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def refusal():
    """The message with which a file is refused. It must be one line, and name the file."""

    def message(path, reader=lz.read_labelled, **options):
        with pytest.raises(lz.InputError) as caught:
            reader(path, **options)
        text = str(caught.value)
        assert "\n" not in text and path.name in text
        return text

    return message

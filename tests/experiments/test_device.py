import pytest
import typer

from experiments import device, results


def test_the_record_names_the_device_and_what_failed(tmp_path, monkeypatch):
    monkeypatch.setattr(device, "in_fresh_process", lambda function: function())
    (tmp_path / "test_toy.py").write_text("def test_good(): assert 1\ndef test_bad(): assert 0\n")
    with pytest.raises(typer.Exit) as stop:
        device.main(tests=[str(tmp_path / "test_toy.py")], benchmarks=False, out=tmp_path / "out")
    [folder] = (tmp_path / "out").iterdir()
    record = results.read("checks", folder)
    assert (stop.value.exit_code, record["device"], record["numbers"]["passed"]) == (1, results.device(), 1)
    assert record["numbers"]["failed"][0].endswith("test_bad")

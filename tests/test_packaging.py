import json
import zipfile

from hatchling.builders.wheel import WheelBuilder


def test_the_wheel_runs_outside_the_checkout(tmp_path, pytestconfig, python):
    (wheel,) = WheelBuilder(str(pytestconfig.rootpath)).build(
        directory=str(tmp_path), versions=["standard"]
    )
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert "roofmark.cli.app:main" in next(tmp_path.glob("site/*/entry_points.txt")).read_text()
    code = """
import runpy, sys, roofmark
print(roofmark.__file__, flush=True)
sys.argv[1:] = "elementwise --device cpu --shape 1000 --budget 5ms --json -".split()
runpy.run_module("roofmark", run_name="__main__", alter_sys=True)
"""
    location, run = python(code, cwd=tmp_path, PYTHONPATH=tmp_path / "site").splitlines()
    assert location.startswith(str(tmp_path))
    assert json.loads(run)["results"][0]["verified"]

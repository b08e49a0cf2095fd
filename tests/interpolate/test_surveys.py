"""Sites as surveys lay them: along tracks, and on the globe."""

import re

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.interpolate

import rbfjax
from rbfjax.cli import main
from rbfjax.interpolate import PartitionOfUnity, RBFInterpolator, along, differentiation_matrix, laplacian
from rbfjax.interpolate.sphere import RADIUS, Sphere, named


def terrain(x):
    return np.sin(5 * x[:, 0]) * np.cos(4 * x[:, 1])


def tracks(count, along_each, wiggle=0.0):
    t, line = np.meshgrid(np.linspace(0, 1, along_each), np.linspace(0, 1, count))
    return np.c_[t.ravel(), (line + wiggle * np.sin(9 * t + 40 * line)).ravel()]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def globe(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.c_[rng.uniform(0, 360, n), np.degrees(np.arcsin(rng.uniform(-1, 1, n)))]


def unit_vectors(x):
    lon, lat = np.radians(x).T
    return np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]


def climate(x):
    a, b, c = unit_vectors(x).T
    return np.sin(2 * a + b) + c**2


@pytest.mark.parametrize("wiggle", [0, 0.01])
def test_denser_tracks_leave_the_error_between_them_as_it_was(wiggle):
    x = np.random.default_rng(0).uniform(0.02, 0.98, (1000, 2))
    sparse, dense = (tracks(11, n, wiggle) for n in (40, 1500))
    before, after = (rms(PartitionOfUnity(y, terrain(y))(x) - terrain(x)) for y in (sparse, dense))
    assert after < 1.1 * before


@pytest.mark.parametrize("options", [[], ["--smoothing", "0"]])
def test_the_printed_error_holds_between_noisy_tracks(tmp_path, capsys, options):
    rng = np.random.default_rng(1)
    sites = tracks(11, 120) + rng.normal(0, 0.002, (1320, 2))
    table = pd.DataFrame(sites, columns=["x", "y"]).assign(z=terrain(sites) + rng.normal(0, 0.1, 1320))
    table.to_csv(tmp_path / "in.csv", index=False)
    command = ["interpolate", str(tmp_path / "in.csv"), "--target", "z", "--grid", "40"]
    assert main([*command, "--out", str(tmp_path / "out.csv"), *options]) == 0
    printed = float(re.search(r'across gaps, of "z": ([\d.]+),', capsys.readouterr().out)[1])
    grid = pd.read_csv(tmp_path / "out.csv").to_numpy()
    error = rms(grid[:, 2] - terrain(grid))
    assert printed == pytest.approx(np.hypot(error, 0.1), rel=0.3)
    assert (error > 0.1) if options else (error < 0.04)


def test_exact_tracks_are_not_smoothed_and_even_sites_have_no_gaps():
    x, sites = np.random.default_rng(0).random((300, 2)), tracks(6, 80)
    assert RBFInterpolator(sites, terrain(sites)).smoothing_for_gaps(x) == 0
    assert RBFInterpolator(x[:200], terrain(x[:200])).leave_gaps_out(x[200:]) is None


def test_the_sphere_agrees_with_scipy_on_chords(tmp_path):
    sites, x = globe(300), np.r_[globe(50, 1) - [360, 0], [[0, 90], [77, 90], [0, 5], [360, 5]]]
    model = RBFInterpolator(sites, climate(sites), smoothing=3.0, sphere=True)
    chords = scipy.interpolate.RBFInterpolator(RADIUS * unit_vectors(sites), climate(sites), smoothing=3.0)
    expected = chords(RADIUS * unit_vectors(x))
    rbfjax.save(tmp_path / "model.rbf", model)
    with jax.enable_x64():
        for found in model(x), model.pure_form()(x), rbfjax.load(tmp_path / "model.rbf")(x):
            np.testing.assert_allclose(found, expected, atol=1e-9)
    with pytest.raises(ValueError, match="query row 0 has longitude 10 and latitude 120"):
        model([[10, 120]])


@pytest.mark.parametrize("span", [1, 1e-2, 1e-5])
@pytest.mark.parametrize(
    ("method", "settings"),
    [(RBFInterpolator, {"kernel": "quintic"}), (RBFInterpolator, {"neighbors": 30}), (PartitionOfUnity, {})],
)
def test_every_method_crosses_the_date_line_at_every_scale(method, settings, span):
    places = np.random.default_rng(0).random((550, 2))
    sites = [180, 40] + 40 * span * (places - 0.5)
    sites[:, 0] = (sites[:, 0] + 180) % 360 - 180
    model = method(sites[:500], terrain(places[:500]), sphere=True, **settings)
    assert rms(model(sites[500:]) - terrain(places[500:])) < 5e-3


def test_derivatives_on_the_sphere_are_those_of_the_pure_form():
    sites = np.c_[globe(100), np.random.default_rng(2).uniform(0, 50, 100)]
    frame = pd.DataFrame(sites, columns=["lon", "lat", "depth"])[["depth", "lat", "lon"]]
    model = RBFInterpolator(frame, climate(sites[:, :2]) * sites[:, 2], kernel="cubic", sphere=True)
    x = np.array([[20.0, -35, 200]])
    with jax.enable_x64():
        np.testing.assert_allclose(model.gradient(x)[0], jax.grad(model.pure_form())(x[0]), atol=1e-10)
        np.testing.assert_allclose(model.hessian(x)[0], jax.hessian(model.pure_form())(x[0]), atol=1e-10)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["LAT", "LONG"], Sphere(1, 0)),
        (["depth", "decimalLongitude", "decimalLatitude"], Sphere(1, 2)),
        (["Longitude (°E)", "lat_dd"], Sphere(0, 1)),
        (["along", "lateral"], None),
    ],
)
def test_names_of_angles(names, expected):
    assert named(names) == expected


def test_the_command_knows_longitudes_by_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sites = globe(200) * [1 / 6, 1 / 3] + [150, 0]
    table = pd.DataFrame({"Lat": sites[:, 1], "Lon": (sites[:, 0] + 180) % 360 - 180, "z": climate(sites)})
    table.to_csv("in.csv", index=False)
    command = ["interpolate", "in.csv", "--target", "z", "--out", "out.csv"]
    assert main([*command, "--grid", "9", "--plot", "map.png"]) == 0
    grid = pd.read_csv("out.csv")
    assert grid.Lon.between(150, 210).all()
    assert rms(grid.prediction - climate(grid[["Lon", "Lat"]].to_numpy())) < 5e-3
    (tmp_path / "new.csv").write_text("Lon,Lat\n170,0\n0,170\n")
    assert main([*command, "--at", "new.csv"]) == 1
    assert "line 3 of new.csv has longitude 0 and latitude 170" in capsys.readouterr().err


@pytest.mark.parametrize(("dimensions", "neighbors"), [(1, 2), (2, 3), (2, 5), (3, 4)])
def test_a_small_stencil_takes_the_degree_that_it_can_carry(dimensions, neighbors):
    nodes, slopes = np.random.default_rng(0).random((30, dimensions)), np.arange(1.0, dimensions + 1)
    matrix = differentiation_matrix(lambda u, x: along(u, x, slopes), nodes, neighbors=neighbors)
    np.testing.assert_allclose(matrix @ (nodes @ slopes), slopes @ slopes, rtol=1e-8)
    with pytest.raises(ValueError, match="needs at least that degree"):
        differentiation_matrix(laplacian, nodes, neighbors=neighbors)
